# Builds the images for each change. On a tag such as v0.1.0 it publishes them, with the binaries and the chart.
name: Release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  images:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version of the crates and the chart
        if: github.ref_type == 'tag'
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "version: ${GITHUB_REF_NAME#v}" charts/leat/Chart.yaml
          grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" charts/leat/Chart.yaml
      - name: Build
        run: |
          mkdir built
          TAG=${{ matrix.arch }} dockerfiles/build \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" | tee built/names
      - name: Run each image, and take its binary
        run: |
          mkdir leat
          cp LICENSE leat
          while read -r image; do
            docker run --rm --read-only --network none "$image" --version
            docker cp "$(docker create "$image"):/usr/local/bin/${image%:*}" leat
          done <built/names
          tar -czf built/leat-linux-${{ matrix.arch }}.tar.gz leat
          xargs docker save --output built/images-${{ matrix.arch }}.tar <built/names
      - uses: actions/upload-artifact@v4
        if: github.ref_type == 'tag'
        with: {name: "${{ matrix.arch }}", path: built, retention-days: 1}

  publish:
    if: github.ref_type == 'tag'
    needs: images
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: built}
      - uses: azure/setup-helm@v4
      - name: Log in
        run: |
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Publish the images
        run: |
          for archive in built/*/images-*.tar; do docker load --input "$archive"; done
          while IFS=: read -r name _; do
            image=$REGISTRY/$name:$VERSION
            for arch in amd64 arm64; do
              docker tag "$name:$arch" "$image-$arch"
              docker push "$image-$arch"
            done
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          done <built/amd64/names
      - name: Publish the chart, pointed at those images
        run: |
          sed -i "s|^  registry: \"\"|  registry: $REGISTRY|" charts/leat/values.yaml
          helm package charts/leat --destination release
          helm push "release/leat-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Publish the binaries
        run: |
          cp built/*/leat-linux-*.tar.gz release
          (cd release && sha256sum -- *gz >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes release/*

<?xml version="1.0" encoding="UTF-8"?>
<!-- Kafka Connect with Debezium's JDBC sink, for the benchmark. tests/rig copies the jars into its cache. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>leat.tests</groupId>
  <artifactId>connect-jdbc</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>4.4.0</version>
    </dependency>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-jdbc</artifactId>
      <version>3.6.0.Final</version>
    </dependency>
    <!-- The version that the connector names is not on Maven Central. -->
    <dependency>
      <groupId>org.hibernate.orm</groupId>
      <artifactId>hibernate-agroal</artifactId>
      <version>7.2.19.Final</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>

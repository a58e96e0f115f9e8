package leat.peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.kafka.clients.producer.ProducerRecord;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.web.context.WebServerInitializedEvent;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Profile;
import org.springframework.context.event.EventListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.web.reactive.function.server.RouterFunction;
import org.springframework.web.reactive.function.server.RouterFunctions;
import org.springframework.web.reactive.function.server.ServerRequest;
import org.springframework.web.reactive.function.server.ServerResponse;
import reactor.core.publisher.Mono;

/**
 * Answers 202 once Kafka has acknowledged. It uses the template that the binder is built on, whose future gives the
 * acknowledgement without blocking a thread, as a binding's {@code sync} would.
 */
@Profile("ingest")
@Configuration(proxyBeanMethods = false)
class Ingest {
    private final KafkaTemplate<byte[], byte[]> kafka;
    private final String output;

    Ingest(KafkaTemplate<byte[], byte[]> kafka, @Value("${output}") String output) {
        this.kafka = kafka;
        this.output = output;
    }

    @Bean
    RouterFunction<ServerResponse> routes() {
        return RouterFunctions.route().POST("/", this::accept).build();
    }

    @EventListener
    void announce(WebServerInitializedEvent event) {
        kafka.partitionsFor(output);
        System.err.println("spring: listening on http://127.0.0.1:" + event.getWebServer().getPort() + "/\nready");
    }

    private Mono<ServerResponse> accept(ServerRequest request) {
        return request.bodyToMono(byte[].class)
                .flatMap(body -> Mono.fromFuture(kafka.send(record(request.headers(), body))))
                .then(ServerResponse.accepted().build());
    }

    private ProducerRecord<byte[], byte[]> record(ServerRequest.Headers headers, byte[] body) {
        var record = new ProducerRecord<>(output, headers.firstHeader("username").getBytes(UTF_8), body);
        record.headers().add("contentType", headers.firstHeader("Content-Type").getBytes(UTF_8));
        return record;
    }
}

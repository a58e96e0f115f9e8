package leat.peer;

import java.util.Collection;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.common.TopicPartition;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.stream.binder.kafka.KafkaBindingRebalanceListener;
import org.springframework.context.annotation.Bean;

/** The profile chooses the app: ingest, filter, transform or jdbc. */
@SpringBootApplication(proxyBeanMethods = false)
public class Peer {
    public static void main(String[] arguments) {
        SpringApplication.run(Peer.class, arguments);
    }

    @Bean
    KafkaBindingRebalanceListener readiness() {
        return new KafkaBindingRebalanceListener() {
            @Override
            public void onPartitionsAssigned(
                    String binding, Consumer<?, ?> consumer, Collection<TopicPartition> partitions, boolean initial) {
                System.err.println("ready");
            }
        };
    }
}

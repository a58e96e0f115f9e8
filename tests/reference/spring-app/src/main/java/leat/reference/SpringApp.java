package leat.reference;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.kafka.support.KafkaNull;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHeaders;
import org.springframework.messaging.SubscribableChannel;
import org.springframework.messaging.support.MessageBuilder;

/** A source, a processor and a sink. {@code --spring.cloud.function.definition} chooses one. */
@SpringBootApplication(proxyBeanMethods = false)
public class SpringApp {
    public static void main(String[] arguments) {
        SpringApplication.run(SpringApp.class, arguments);
    }

    /** Sends {@code --emit.count} messages, numbered from {@code --emit.first}, and exits: with 1 if a send failed. */
    @Bean
    Supplier<Message<String>> emit(
            @Value("${emit.first:1}") int first, @Value("${emit.count:10}") int count, ApplicationContext context) {
        var next = new AtomicInteger(first);
        return () -> {
            int n = next.getAndIncrement();
            if (n == first) {
                // The poller would log the failure and go on to the next number.
                context.getBean("errorChannel", SubscribableChannel.class).subscribe(failure -> {
                    ((Throwable) failure.getPayload()).printStackTrace();
                    Runtime.getRuntime().halt(1);
                });
            }
            if (n == first + count) {
                // Sends are synchronous, so nothing is left to flush.
                Runtime.getRuntime().halt(0);
            }
            String user = "user-" + n % 7;
            return MessageBuilder.withPayload("{\"n\":" + n + ",\"user\":\"" + user + "\"}")
                    .setHeader("user", user)
                    .setHeader("number", n)
                    .setHeader("even", n % 2 == 0)
                    .setHeader("tags", new ArrayList<>(List.of("a", "é")))
                    .setHeader(MessageHeaders.CONTENT_TYPE, "application/json")
                    .build();
        };
    }

    /** Passes each message on, with the header {@code relayedBy}. */
    @Bean
    Function<Message<byte[]>, Message<byte[]>> relay() {
        return message -> MessageBuilder.fromMessage(message).setHeader("relayedBy", "spring").build();
    }

    /** Prints a line of JSON for each message, as Spring hands it to an app. Bytes are printed as UTF-8 text. */
    @Bean
    Consumer<Message<byte[]>> report() {
        var json = new ObjectMapper();
        var out = new PrintStream(System.out, true, UTF_8);
        return message -> {
            MessageHeaders headers = message.getHeaders();
            ObjectNode line = json.createObjectNode();
            line.set("payload", json.valueToTree(plain(message.getPayload())));
            line.set("key", json.valueToTree(plain(headers.get(KafkaHeaders.RECEIVED_KEY))));
            line.put("partition", headers.get(KafkaHeaders.RECEIVED_PARTITION, Integer.class));
            line.put("offset", headers.get(KafkaHeaders.OFFSET, Long.class));
            ObjectNode described = line.putObject("headers");
            new TreeMap<>(headers).forEach((name, value) -> {
                if (value != null && !name.startsWith(KafkaHeaders.PREFIX)) {
                    described.putObject(name)
                            .put("class", value.getClass().getTypeName())
                            .set("value", json.valueToTree(plain(value)));
                }
            });
            out.println(line);
        };
    }

    private static Object plain(Object value) {
        if (value == null || value instanceof KafkaNull) {
            return null;
        }
        if (value instanceof byte[] bytes) {
            return new String(bytes, UTF_8);
        }
        return value.getClass().getName().startsWith("java.") ? value : value.toString();
    }
}

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Locale;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;

/** Arguments: filter, transform, sum or sliding; then brokers, group, input, output and the state folder. */
public final class Peer {
    /** Only the fields that are used, so that Jackson skips the rest without building it. */
    @JsonIgnoreProperties(ignoreUnknown = true)
    public static final class Purchase {
        public long id;
        public String buyer;
        public double amount;
    }

    private static final Duration GRACE = Duration.ofSeconds(10);
    private static final ObjectReader READER = new ObjectMapper().readerFor(Purchase.class);
    private static final ObjectWriter WRITER = new ObjectMapper().writerFor(Purchase.class);

    public static void main(String[] arguments) {
        StreamsBuilder builder = new StreamsBuilder();
        KStream<byte[], byte[]> input = builder.stream(arguments[3]);
        KStream<byte[], byte[]> output = switch (arguments[0]) {
            case "filter" -> input.filter((key, value) -> read(value).amount >= 10);
            case "transform" -> input.mapValues(Peer::summary);
            case "sum" -> sum(input.groupByKey().windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), GRACE)));
            case "sliding" -> sum(input.groupByKey()
                    .windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(Duration.ofSeconds(10), GRACE)));
            default -> throw new IllegalArgumentException("there is no program called " + arguments[0]);
        };
        output.to(arguments[4]);

        KafkaStreams streams = new KafkaStreams(builder.build(), settings(arguments[1], arguments[2], arguments[5]));
        streams.setStateListener((state, before) -> {
            if (state == KafkaStreams.State.RUNNING) {
                System.err.println("ready");
            }
        });
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        streams.start();
    }

    private static Properties settings(String brokers, String group, String stateFolder) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", brokers);
        settings.put("application.id", group);
        settings.put("state.dir", stateFolder);
        settings.put("default.key.serde", Serdes.ByteArraySerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        // It then commits every 100 ms, as Leat does.
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("statestore.cache.max.bytes", 64 << 20);
        settings.put("retry.backoff.ms", 10);
        settings.put("receive.buffer.bytes", 1 << 20);
        settings.put("send.buffer.bytes", 1 << 20);
        settings.put("producer.batch.size", 256 << 10);
        return settings;
    }

    private static KStream<byte[], byte[]> sum(TimeWindowedKStream<byte[], byte[]> windows) {
        return windows.aggregate(
                        () -> 0.0,
                        (key, value, total) -> total + read(value).amount,
                        Materialized.with(Serdes.ByteArray(), Serdes.Double()))
                .toStream()
                .map((window, total) -> KeyValue.pair(window.key(), total.toString().getBytes(StandardCharsets.UTF_8)));
    }

    private static byte[] summary(byte[] value) {
        Purchase purchase = read(value);
        purchase.buyer = purchase.buyer.toUpperCase(Locale.ROOT);
        try {
            return WRITER.writeValueAsBytes(purchase);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static Purchase read(byte[] value) {
        try {
            return READER.readValue(value);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}

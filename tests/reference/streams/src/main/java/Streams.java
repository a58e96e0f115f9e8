import static java.time.Duration.ofMillis;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Properties;
import java.util.StringJoiner;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.kstream.Aggregator;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Materialized.StoreType;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.WindowStore;

/**
 * Runs sequences of records through Kafka Streams, one for each line of standard input, and prints a line for each.
 *
 * <p>In: {@code OPERATION VARIANT REKEY SIZE ADVANCE GRACE;TOPIC KEY VALUE TIME;…}. Out: {@code KEY VALUE TIME;…}.
 * Values are whole numbers, "-" is null, and an aggregate is {@code COUNT/SUM}.
 */
public class Streams {
    record Setup(String operation, String variant, boolean rekeys, long size, long advance, long grace) {}

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            System.out.println(run(line.split(";"), configuration(arguments[0])));
        }
    }

    /** No cache and no waiting on the wall clock, so that every update shows, and shows at once. */
    static Properties configuration(String stateFolder) {
        var properties = new Properties();
        properties.put(StreamsConfig.APPLICATION_ID_CONFIG, "reference");
        properties.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, "unused:0");
        properties.put(StreamsConfig.STATE_DIR_CONFIG, stateFolder);
        properties.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        properties.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        properties.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        properties.put(
                StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG,
                BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
        properties.put(StreamsConfig.InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_OUTER_JOIN_SPURIOUS_RESULTS_FIX, 0L);
        properties.put(StreamsConfig.InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_WINDOWED_AGGREGATION, 0L);
        return properties;
    }

    static String run(String[] parts, Properties properties) {
        var words = parts[0].split(" ");
        var setup = new Setup(
                words[0], words[1], Boolean.parseBoolean(words[2]),
                Long.parseLong(words[3]), Long.parseLong(words[4]), Long.parseLong(words[5]));
        var builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(properties)));
        (setup.operation.endsWith("-join") ? join(builder, setup) : aggregate(builder, setup)).to("out");
        try (var driver = new TopologyTestDriver(builder.build(), properties)) {
            for (int index = 1; index < parts.length; index++) {
                var record = parts[index].split(" ");
                driver.createInputTopic(record[0], new StringSerializer(), new StringSerializer())
                        .pipeInput(read(record[1]), read(record[2]), Long.parseLong(record[3]));
            }
            var line = new StringJoiner(";");
            var output = driver.createOutputTopic("out", new StringDeserializer(), new StringDeserializer());
            for (var record : output.readRecordsToList()) {
                line.add(show(record.key()) + " " + show(record.value()) + " " + record.timestamp());
            }
            return line.toString();
        }
    }

    static KStream<String, String> aggregate(StreamsBuilder builder, Setup setup) {
        Aggregator<String, String, String> add = (key, value, total) -> plus(total, 1, value);
        if (setup.operation.equals("table")) {
            return builder.<String, String>table("in")
                    .groupBy((key, value) -> KeyValue.pair(setup.rekeys ? keyOf(value) : key, value))
                    .aggregate(() -> "0/0", add, (key, value, total) -> plus(total, -1, value))
                    .toStream();
        }
        KStream<String, String> stream = builder.stream("in");
        KGroupedStream<String, String> groups =
                setup.rekeys ? stream.groupBy((key, value) -> keyOf(value)) : stream.groupByKey();
        if (setup.operation.equals("all")) {
            return groups.aggregate(() -> "0/0", add).toStream();
        }
        var emit = setup.variant.equals("final") ? EmitStrategy.onWindowClose() : EmitStrategy.onWindowUpdate();
        var size = ofMillis(setup.size);
        var grace = ofMillis(setup.grace);
        KTable<Windowed<String>, String> results = switch (setup.operation) {
            case "tumbling", "hopping" -> groups
                    .windowedBy(TimeWindows.ofSizeAndGrace(size, grace).advanceBy(ofMillis(setup.advance)))
                    .emitStrategy(emit)
                    .aggregate(() -> "0/0", add, windowStore());
            case "sliding" -> groups.windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(size, grace))
                    .emitStrategy(emit)
                    .aggregate(() -> "0/0", add, windowStore());
            case "session" -> groups.windowedBy(SessionWindows.ofInactivityGapAndGrace(size, grace))
                    .emitStrategy(emit)
                    .aggregate(() -> "0/0", add, (key, left, right) -> merge(left, right), sessionStore(setup));
            default -> throw new IllegalArgumentException(setup.operation);
        };
        return results.toStream((key, value) -> key.key() + "@" + key.window().start() + "-" + key.window().end());
    }

    /** With the least retention, the store in memory forgets a window before its final result is read. */
    static Materialized<String, String, WindowStore<Bytes, byte[]>> windowStore() {
        return Materialized.<String, String, WindowStore<Bytes, byte[]>>as("windows").withRetention(Duration.ofDays(1));
    }

    /**
     * Retention decides which sessions can still merge, so here it must be just that of the open ones: the default
     * is a millisecond short. Only RocksDB then keeps a session until its final result is read.
     */
    static Materialized<String, String, SessionStore<Bytes, byte[]>> sessionStore(Setup setup) {
        return Materialized.<String, String, SessionStore<Bytes, byte[]>>as("sessions")
                .withStoreType(setup.variant.equals("final") ? StoreType.ROCKS_DB : StoreType.IN_MEMORY)
                .withRetention(ofMillis(setup.size + setup.grace + 1));
    }

    static KStream<String, String> join(StreamsBuilder builder, Setup setup) {
        ValueJoiner<String, String, String> pair = (left, right) -> left + "+" + right;
        boolean isInner = setup.variant.equals("inner");
        boolean isLeft = setup.variant.equals("left");
        if (setup.operation.equals("table-table-join")) {
            KTable<String, String> left = builder.table("in");
            KTable<String, String> right = builder.table("other");
            return (isInner ? left.join(right, pair) : isLeft ? left.leftJoin(right, pair) : left.outerJoin(right, pair))
                    .toStream();
        }
        KStream<String, String> left = builder.stream("in");
        if (setup.operation.equals("global-join")) {
            var table = builder.<String, String>globalTable("other");
            return isInner
                    ? left.join(table, (key, value) -> setup.rekeys ? keyOf(value) : key, pair)
                    : left.leftJoin(table, (key, value) -> setup.rekeys ? keyOf(value) : key, pair);
        }
        left = setup.rekeys ? left.selectKey((key, value) -> keyOf(value)) : left;
        if (setup.operation.equals("table-join")) {
            KTable<String, String> table = builder.table("other");
            return isInner ? left.join(table, pair) : left.leftJoin(table, pair);
        }
        KStream<String, String> right = builder.stream("other");
        var within = JoinWindows.ofTimeDifferenceAndGrace(ofMillis(setup.size), ofMillis(setup.grace));
        return isInner
                ? left.join(right, pair, within)
                : isLeft ? left.leftJoin(right, pair, within) : left.outerJoin(right, pair, within);
    }

    /** One of three keys, and for some values none. */
    static String keyOf(String value) {
        return value == null || Long.parseLong(value) % 10 == 0 ? null : "k" + Long.parseLong(value) % 3;
    }

    static String plus(String total, long sign, String value) {
        return merge(total, sign + "/" + (value == null ? 0 : sign * Long.parseLong(value)));
    }

    static String merge(String left, String right) {
        String[] a = left.split("/");
        String[] b = right.split("/");
        return (Long.parseLong(a[0]) + Long.parseLong(b[0])) + "/" + (Long.parseLong(a[1]) + Long.parseLong(b[1]));
    }

    static String read(String word) {
        return word.equals("-") ? null : word;
    }

    static String show(String text) {
        return text == null ? "-" : text;
    }
}

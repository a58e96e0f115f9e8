package leat.peer;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Profile;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.RowCallbackHandler;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.messaging.Message;
import org.springframework.transaction.support.TransactionTemplate;

/** Writes a batch and its offsets in one transaction, so that each record is one row, as it is with Leat. */
@Profile("jdbc")
@Configuration(proxyBeanMethods = false)
class JdbcSink {
    private final ObjectMapper json = new ObjectMapper();
    private final JdbcTemplate jdbc;
    private final String table;
    private final String offsetsTable;
    /** Whether its records are those that the transform gives. */
    private final boolean hasSummaries;

    JdbcSink(JdbcTemplate jdbc, @Value("${table}") String table, @Value("${summaries}") boolean hasSummaries) {
        this.hasSummaries = hasSummaries;
        this.jdbc = jdbc;
        this.table = table;
        offsetsTable = table + "_offsets";
        jdbc.execute("CREATE TABLE IF NOT EXISTS " + offsetsTable + " (part int PRIMARY KEY, last bigint)");
    }

    @Bean
    Consumer<Message<List<byte[]>>> work(TransactionTemplate transaction) {
        return batch -> transaction.executeWithoutResult(status -> write(batch));
    }

    @SuppressWarnings("unchecked")
    private void write(Message<List<byte[]>> batch) {
        var partitions = (List<Integer>) batch.getHeaders().get(KafkaHeaders.RECEIVED_PARTITION);
        var offsets = (List<Long>) batch.getHeaders().get(KafkaHeaders.OFFSET);
        Map<Integer, Long> last = new HashMap<>();
        RowCallbackHandler remember = row -> last.put(row.getInt(1), row.getLong(2));
        jdbc.query("SELECT part, last FROM " + offsetsTable + " FOR UPDATE", remember);

        var fresh = new ArrayList<byte[]>(offsets.size());
        for (int index = 0; index < offsets.size(); index++) {
            if (offsets.get(index) > last.getOrDefault(partitions.get(index), -1L)) {
                last.put(partitions.get(index), offsets.get(index));
                fresh.add(batch.getPayload().get(index));
            }
        }
        String values = hasSummaries ? " VALUES (?, ?, ?)" : " VALUES (?, ?, ?, ?, ?, ?, ?)";
        jdbc.batchUpdate("INSERT INTO " + table + values, fresh, fresh.size(), this::bind);
        jdbc.batchUpdate(
                "INSERT INTO " + offsetsTable + " VALUES (?, ?) ON CONFLICT (part) DO UPDATE SET last = excluded.last",
                last.entrySet().stream().map(entry -> new Object[] {entry.getKey(), entry.getValue()}).toList());
    }

    private void bind(PreparedStatement row, byte[] value) throws SQLException {
        JsonNode purchase;
        try {
            purchase = json.readTree(value);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        row.setLong(1, purchase.get("id").longValue());
        row.setString(2, purchase.get("buyer").textValue());
        if (hasSummaries) {
            row.setBigDecimal(3, purchase.get("amount").decimalValue());
            return;
        }
        row.setString(3, purchase.get("item").textValue());
        row.setObject(4, OffsetDateTime.parse(purchase.get("at").textValue()));
        row.setString(5, purchase.get("note").textValue());
        row.setString(6, purchase.get("lines").toString());
        row.setBigDecimal(7, purchase.get("amount").decimalValue());
    }
}

package leat.peer;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Profile;
import org.springframework.context.expression.MapAccessor;
import org.springframework.core.env.Environment;
import org.springframework.expression.Expression;
import org.springframework.expression.spel.SpelCompilerMode;
import org.springframework.expression.spel.SpelParserConfiguration;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.expression.spel.support.StandardEvaluationContext;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/** A filter and a transform. The JSON of a record is parsed once, and SpEL is compiled where it can be. */
@Profile("filter | transform")
@Configuration(proxyBeanMethods = false)
class Processors {
    private final ObjectMapper json = new ObjectMapper();
    private final ObjectReader maps = json.readerFor(Map.class);
    private final StandardEvaluationContext context = new StandardEvaluationContext();
    private final Expression expression;
    private final boolean isFilter;

    Processors(@Value("${expression}") String text, Environment environment) {
        var compiling = new SpelParserConfiguration(SpelCompilerMode.MIXED, getClass().getClassLoader());
        expression = new SpelExpressionParser(compiling).parseExpression(text);
        context.addPropertyAccessor(new MapAccessor());
        isFilter = environment.matchesProfiles("filter");
    }

    @Bean
    @SuppressWarnings("unchecked")
    Function<Message<List<byte[]>>, List<Message<byte[]>>> work() {
        return batch -> {
            var keys = (List<byte[]>) batch.getHeaders().get(KafkaHeaders.RECEIVED_KEY);
            var headers = (List<Map<String, Object>>) batch.getHeaders().get(KafkaHeaders.BATCH_CONVERTED_HEADERS);
            var results = new ArrayList<Message<byte[]>>(keys.size());
            for (int index = 0; index < keys.size(); index++) {
                byte[] result = process(batch.getPayload().get(index));
                if (result != null) {
                    results.add(MessageBuilder.withPayload(result)
                            .copyHeaders(headers.get(index))
                            .setHeader(KafkaHeaders.KEY, keys.get(index))
                            .build());
                }
            }
            return results.isEmpty() ? null : results;
        };
    }

    /** Null drops the record. */
    private byte[] process(byte[] value) {
        try {
            Map<String, Object> payload = maps.readValue(value);
            Object result = expression.getValue(context, Map.of("payload", payload));
            if (isFilter) {
                return (Boolean) result ? value : null;
            }
            return json.writeValueAsBytes(result);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}

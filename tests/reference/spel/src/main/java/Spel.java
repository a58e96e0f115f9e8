import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.expression.EvaluationContext;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.integration.config.EnableIntegration;
import org.springframework.integration.expression.ExpressionUtils;
import org.springframework.integration.expression.SpelPropertyAccessorRegistrar;
import org.springframework.integration.json.JsonPropertyAccessor;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.GenericMessage;

/**
 * Evaluates expressions in Spring. Each line of input is {"expression", "payload", "bytes", "headers"}, and each
 * line of output is {"type", "json"} or {"error"}.
 */
@EnableIntegration
public class Spel {
    private static final ObjectMapper JSON = new ObjectMapper();

    /** What Spring Cloud Stream adds to Spring Integration's context, which itself brings #jsonPath. */
    @Bean
    static SpelPropertyAccessorRegistrar spelPropertyAccessorRegistrar() {
        return new SpelPropertyAccessorRegistrar().add("json", new JsonPropertyAccessor());
    }

    public static void main(String[] arguments) throws Exception {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        try (var spring = new AnnotationConfigApplicationContext(Spel.class)) {
            EvaluationContext context = ExpressionUtils.createStandardEvaluationContext(spring);
            for (String line; (line = in.readLine()) != null; ) {
                out.println(evaluate(JSON.readTree(line), context));
            }
        }
        out.flush();
    }

    private static ObjectNode evaluate(JsonNode test, EvaluationContext context) {
        ObjectNode answer = JSON.createObjectNode();
        try {
            var expression = new SpelExpressionParser().parseExpression(test.get("expression").asText());
            Object value = expression.getValue(context, message(test));
            Object plain = plain(value);
            return answer.put("type", typeOf(plain)).put("json", JSON.writeValueAsString(plain));
        } catch (Exception error) {
            return answer.put("error", error.toString());
        }
    }

    @SuppressWarnings("unchecked")
    private static Message<?> message(JsonNode test) {
        String text = test.get("payload").asText();
        Object payload = test.get("bytes").asBoolean() ? text.getBytes(StandardCharsets.UTF_8) : text;
        return new GenericMessage<>(payload, (Map<String, Object>) JSON.convertValue(test.get("headers"), Map.class));
    }

    /** Lists, maps, numbers, booleans and bytes; anything else becomes its text. */
    private static Object plain(Object value) throws Exception {
        if (value == null || value instanceof Number || value instanceof Boolean || value instanceof byte[]) {
            return value;
        } else if (value.getClass().getEnclosingClass() == JsonPropertyAccessor.class) {
            return JSON.readValue(value.toString(), Object.class);
        } else if (value instanceof Object[] array) {
            return plain(Arrays.asList(array));
        } else if (value instanceof Map.Entry<?, ?> entry) {
            return plain(Map.ofEntries(entry));
        } else if (value instanceof Collection<?> elements) {
            List<Object> list = new ArrayList<>();
            for (Object element : elements) {
                list.add(plain(element));
            }
            return list;
        } else if (value instanceof Map<?, ?> entries) {
            Map<String, Object> map = new LinkedHashMap<>();
            for (var entry : entries.entrySet()) {
                map.put(String.valueOf(entry.getKey()), plain(entry.getValue()));
            }
            return map;
        }
        return value.toString();
    }

    private static String typeOf(Object plain) {
        return plain == null ? "null"
                : plain instanceof List ? "List"
                : plain instanceof Map ? "Map"
                : plain.getClass().getSimpleName();
    }
}

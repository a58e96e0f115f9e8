import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;

/** Passes each partition on to its next replica, again and again. Arguments: BROKERS ROUNDS TOPIC... */
public final class MoveLeaders {
    private MoveLeaders() {}

    public static void main(String[] arguments) throws Exception {
        List<String> names = List.of(arguments).subList(2, arguments.length);
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
            var topics = admin.describeTopics(names).allTopicNames().get().values();
            for (int round = 1; round <= Integer.parseInt(arguments[1]); round++) {
                var orders = new HashMap<TopicPartition, Optional<NewPartitionReassignment>>();
                for (var topic : topics) {
                    for (var partition : topic.partitions()) {
                        var replicas = new ArrayList<>(partition.replicas().stream().map(Node::id).toList());
                        Collections.rotate(replicas, round);
                        var place = new TopicPartition(topic.name(), partition.partition());
                        orders.put(place, Optional.of(new NewPartitionReassignment(replicas)));
                    }
                }
                admin.alterPartitionReassignments(orders).all().get();
                // A partition whose next replica is behind keeps its leader for this round.
                admin.electLeaders(ElectionType.PREFERRED, orders.keySet()).partitions().get();
                System.err.println("moved " + round);
                Thread.sleep(200);
            }
        }
    }
}

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** Grants `guest` each row of a table of ACLs from `leat check`. Arguments: the brokers, and the table's file. */
public final class Grant {
    public static void main(String[] arguments) throws Exception {
        List<String> rows = Files.readAllLines(Path.of(arguments[1]));
        List<AclBinding> acls = new ArrayList<>();
        for (String row : rows.subList(1, rows.size())) {
            String[] cells = row.split(" +");
            var kind = ResourceType.fromString(cells[0].replace("-", "_"));
            var resource = new ResourcePattern(kind, cells[1], PatternType.fromString(cells[2].toUpperCase()));
            for (String name : cells[3].split(",")) {
                var operation = AclOperation.fromString(name.replaceAll("(?<=.)([A-Z])", "_$1"));
                acls.add(new AclBinding(resource, new AccessControlEntry("User:guest", "*", operation, AclPermissionType.ALLOW)));
            }
        }
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
            admin.createAcls(acls).all().get();
            // That is the controller's answer. A broker that is busy making partitions enforces them seconds later.
            while (!admin.describeAcls(AclBindingFilter.ANY).values().get().containsAll(acls)) {
                Thread.sleep(20);
            }
        }
    }
}

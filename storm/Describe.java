import java.util.Map;
import org.apache.storm.generated.Nimbus;
import org.apache.storm.generated.TopologyInfo;
import org.apache.storm.shade.net.minidev.json.JSONValue;
import org.apache.storm.utils.NimbusClient;
import org.apache.storm.utils.Utils;

/** Prints what the word-count topology runs on, as Storm's own client sees it. */
public class Describe {
    public static void main(String[] arguments) throws Exception {
        Nimbus.Iface nimbus = NimbusClient.getConfiguredClient(Utils.readStormConfig()).getClient();
        TopologyInfo info = nimbus.getTopologyInfoByName("word-count");
        Map<?, ?> configuration = (Map<?, ?>) JSONValue.parse(nimbus.getTopologyConf(info.get_id()));
        System.out.printf(
                "%s workers=%d executors.split=%d topology.max.spout.pending=%s%n",
                info.get_status(),
                info.get_executors().stream().map(own -> own.get_port()).distinct().count(),
                info.get_executors().stream().filter(own -> own.get_component_id().equals("split")).count(),
                configuration.get("topology.max.spout.pending"));
        System.exit(0);
    }
}

import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import java.util.StringJoiner;
import org.apache.storm.Config;
import org.apache.storm.StormSubmitter;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.Utils;

/** Counts the words of made-up lines. It starts badly tuned: one line in flight, and one executor for a bolt that waits. */
public class WordCount {
    public static class Lines extends BaseRichSpout {
        private final Random random = new Random(0);
        private SpoutOutputCollector collector;
        private long sent;

        @Override
        public void open(Map<String, Object> configuration, TopologyContext context, SpoutOutputCollector collector) {
            this.collector = collector;
        }

        @Override
        public void nextTuple() {
            StringJoiner line = new StringJoiner(" ");
            random.ints(5, 0, 1000).forEach(word -> line.add("w" + word));
            collector.emit(new Values(line.toString()), sent++);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("line"));
        }
    }

    public static class Split extends BaseBasicBolt {
        @Override
        public void execute(Tuple tuple, BasicOutputCollector collector) {
            // It stands for a call to a service, so more executors help even on a machine with few cores.
            Utils.sleep(10);
            for (String word : tuple.getString(0).split(" ")) {
                collector.emit(new Values(word));
            }
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("word"));
        }
    }

    public static class Count extends BaseBasicBolt {
        private final Map<String, Long> counts = new HashMap<>();

        @Override
        public void execute(Tuple tuple, BasicOutputCollector collector) {
            counts.merge(tuple.getString(0), 1L, Long::sum);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }

    public static void main(String[] arguments) throws Exception {
        TopologyBuilder builder = new TopologyBuilder();
        builder.setSpout("lines", new Lines(), 1);
        builder.setBolt("split", new Split(), 1).setNumTasks(4).shuffleGrouping("lines");
        builder.setBolt("count", new Count(), 1).setNumTasks(2).fieldsGrouping("split", new Fields("word"));
        Config configuration = new Config();
        configuration.setMaxSpoutPending(1);
        configuration.setNumAckers(1);
        configuration.setStatsSampleRate(1.0);
        StormSubmitter.submitTopology("word-count", configuration, builder.createTopology());
    }
}

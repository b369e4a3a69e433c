import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.MessageLite;
import com.google.protobuf.Parser;
import gpucast.peer.NodeState;
import gpucast.v1.RecordOuterClass;
import java.util.Properties;
import org.apache.kafka.common.errors.SerializationException;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.Stores;

/**
 * The usage stage in Kafka Streams, to measure gpucast against.
 *
 * <p>Arguments: brokers, application id, input topic, output topic, state folder, and "memory" or "rocksdb".
 */
public final class Peer {
  public static void main(String[] args) {
    Properties settings = new Properties();
    settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, args[0]);
    settings.put(StreamsConfig.APPLICATION_ID_CONFIG, args[1]);
    settings.put(StreamsConfig.STATE_DIR_CONFIG, args[4]);
    settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    // Outputs become visible as soon as gpucast's do. The default of 100 ms would cost more.
    settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 500);
    // The cache holds every node, so each is written to the changelog at most once per commit.
    settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 64 << 20);
    settings.put(StreamsConfig.producerPrefix("compression.type"), "snappy");
    settings.put(StreamsConfig.producerPrefix("batch.size"), 256 << 10);

    Serde<RecordOuterClass.Record> records = serde(RecordOuterClass.Record.parser());
    var store = args[5].equals("rocksdb") ? Stores.persistentKeyValueStore(Usage.STORE) : Stores.inMemoryKeyValueStore(Usage.STORE);
    Topology topology = new Topology()
        .addSource("samples", Serdes.String().deserializer(), records.deserializer(), args[2])
        .addProcessor("usage", Usage::new, "samples")
        .addStateStore(Stores.keyValueStoreBuilder(store, Serdes.String(), serde(NodeState.parser())).withCachingEnabled(), "usage")
        .addSink("jobs", args[3], Serdes.String().serializer(), records.serializer(), "usage");
    KafkaStreams streams = new KafkaStreams(topology, settings);
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  private static <T extends MessageLite> Serde<T> serde(Parser<T> parser) {
    return Serdes.serdeFrom((topic, value) -> value == null ? null : value.toByteArray(), (topic, data) -> {
      try {
        return data == null ? null : parser.parseFrom(data);
      } catch (InvalidProtocolBufferException e) {
        throw new SerializationException(e);
      }
    });
  }
}

import java.nio.file.*;
import java.util.*;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.*;
import org.apache.pulsar.common.events.*;
import org.apache.pulsar.common.policies.data.*;

/**
 * Publishes the policies of scripts/bench-replay with Pulsar's own client, and does nothing else.
 * Arguments: service URL, tenant, namespaces, topics, events in a batch, and a file that is created at the first send.
 */
public class Publish {
    public static void main(String[] args) throws Exception {
        String tenant = args[1];
        int namespaces = Integer.parseInt(args[2]), topics = Integer.parseInt(args[3]), batch = Integer.parseInt(args[4]);
        try (PulsarClient client = PulsarClient.builder().serviceUrl(args[0]).build()) {
            List<Producer<PulsarEvent>> producers = new ArrayList<>();
            for (int index = 0; index < namespaces; index++) {
                producers.add(client.newProducer(Schema.AVRO(PulsarEvent.class))
                        .topic("persistent://" + tenant + "/n" + index + "/__change_events")
                        .enableBatching(batch > 1).batchingMaxMessages(batch).batchingMaxPublishDelay(1, TimeUnit.HOURS)
                        .maxPendingMessages(1000).blockIfQueueFull(true).create());
            }
            // A message is encoded as it is built, so the client's work on that is not timed.
            List<TypedMessageBuilder<PulsarEvent>> messages = new ArrayList<>();
            for (int index = 0; index < topics; index++) {
                messages.add(update(producers.get(index % namespaces), tenant, "n" + index % namespaces, index));
            }
            Files.createFile(Path.of(args[5]));
            messages.forEach(TypedMessageBuilder::sendAsync);
            for (Producer<PulsarEvent> producer : producers) {
                producer.flush();
            }
        }
        System.exit(0);
    }

    static TypedMessageBuilder<PulsarEvent> update(Producer<PulsarEvent> producer, String tenant, String namespace, int index) {
        TopicPolicies policies = new TopicPolicies();
        policies.setMessageTTLInSeconds(index + 1);
        policies.setMaxProducerPerTopic(5);
        policies.setRetentionPolicies(new RetentionPolicies(60, -1));
        String topic = String.format("t%07d", index);
        PulsarEvent event = PulsarEvent.builder().eventType(EventType.TOPIC_POLICY).actionType(ActionType.UPDATE)
                .topicPoliciesEvent(new TopicPoliciesEvent("persistent", tenant, namespace, topic, policies)).build();
        return producer.newMessage().key("persistent://" + tenant + "/" + namespace + "/" + topic).value(event);
    }
}

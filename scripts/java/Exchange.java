import java.nio.ByteBuffer;
import java.nio.file.*;
import java.util.concurrent.TimeUnit;
import org.apache.avro.generic.GenericData;
import org.apache.pulsar.client.api.*;
import org.apache.pulsar.client.api.schema.SchemaDefinition;

/**
 * Publishes one record with this release's own client, then consumes it, and prints "version N: RECORD".
 * Arguments: service URL, token file, topic, subscription, an Avro schema whose fields are all strings.
 */
public class Exchange {
    public static void main(String[] args) throws Exception {
        Schema<Object> schema = Schema.AVRO(SchemaDefinition.builder().withJsonDef(args[4]).build());
        GenericData.Record record = new GenericData.Record(new org.apache.avro.Schema.Parser().parse(args[4]));
        record.getSchema().getFields().forEach(field -> record.put(field.name(), field.name()));
        Authentication login = AuthenticationFactory.token(Files.readString(Path.of(args[1])));
        try (PulsarClient client = PulsarClient.builder().serviceUrl(args[0]).authentication(login).build()) {
            client.newProducer(schema).topic(args[2]).create().send(record);
            Consumer<Object> consumer = client.newConsumer(schema).topic(args[2]).subscriptionName(args[3]).subscribe();
            Message<Object> message = consumer.receive(60, TimeUnit.SECONDS);
            long version = ByteBuffer.wrap(message.getSchemaVersion()).getLong();
            System.out.println("version " + version + ": " + message.getValue());
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }
}

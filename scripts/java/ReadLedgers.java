import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.bookkeeper.client.BookKeeper;
import org.apache.bookkeeper.client.LedgerHandle;
import org.apache.bookkeeper.client.api.LedgerEntry;
import org.apache.bookkeeper.conf.ClientConfiguration;

/**
 * ReadLedgers ZOOKEEPER LEDGERS.tsv OUT: reads those ledgers with BookKeeper's own client, and writes the size of
 * their entries to OUT. It checks each digest and decodes nothing. As many reads are in flight as ledgerlift allows.
 */
public class ReadLedgers {
    static final int ENTRIES_PER_READ = 256;
    static final int READS_IN_FLIGHT = 8;

    public static void main(String[] args) throws Exception {
        ClientConfiguration settings = new ClientConfiguration();
        settings.setMetadataServiceUri("zk+hierarchical://" + args[0] + "/ledgers");
        // Pulsar's brokers use this protocol, which costs both sides less.
        settings.setUseV2WireProtocol(true);
        // By default the client allows itself 5,000 entries a second on a ledger. Pulsar's brokers lift that too.
        settings.setThrottleValue(0);
        settings.setReadEntryTimeout(60);
        Semaphore slots = new Semaphore(READS_IN_FLIGHT);
        AtomicLong bytes = new AtomicLong();
        try (BookKeeper client = new BookKeeper(settings)) {
            for (String line : Files.readAllLines(Path.of(args[1]))) {
                String[] fields = line.split("\t");
                long entries = Long.parseLong(fields[1]);
                LedgerHandle ledger =
                        client.openLedgerNoRecovery(Long.parseLong(fields[0]), BookKeeper.DigestType.CRC32C, new byte[0]);
                for (long first = 0; first < entries; first += ENTRIES_PER_READ) {
                    slots.acquire();
                    long last = Math.min(entries, first + ENTRIES_PER_READ) - 1;
                    ledger.readUnconfirmedAsync(first, last).whenComplete((read, failure) -> {
                        if (failure != null) {
                            failure.printStackTrace();
                            Runtime.getRuntime().halt(1);
                        }
                        for (LedgerEntry entry : read) {
                            bytes.addAndGet(entry.getEntryBuffer().readableBytes());
                        }
                        read.close();
                        slots.release();
                    });
                }
            }
            slots.acquire(READS_IN_FLIGHT);
        }
        Files.writeString(Path.of(args[2]), bytes.toString());
    }
}

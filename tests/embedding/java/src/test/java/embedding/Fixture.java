package embedding;

import howdah.Howdah;
import howdah.Pipeline;
import howdah.Step;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.SequenceInputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.io.TempDir;

/** A host, a folder for inputs, and an empty one for what the test writes. */
abstract class Fixture {
    /** Several chunks, and not a whole number of them. */
    static final byte[] LARGE = new byte[(5 << 20) + 123];

    static {
        new Random(1).nextBytes(LARGE);
    }

    @TempDir Path in;
    @TempDir Path out;
    Howdah howdah;
    private final CompletableFuture<Integer> testEnded = new CompletableFuture<>();

    @BeforeEach
    void openHost() {
        howdah = Howdah.open();
    }

    @AfterEach
    void closeHost() {
        howdah.close();
        testEnded.complete(-1);
    }

    String url(String name) {
        return "file://" + out.resolve(name);
    }

    Pipeline writer(String name) {
        return Pipeline.of(Step.of("writer", Map.of("file", url(name))));
    }

    /** Staged files too. */
    List<String> written() {
        try (Stream<Path> entries = Files.list(out)) {
            return entries.map(entry -> entry.getFileName().toString()).sorted().toList();
        } catch (IOException fault) {
            throw new UncheckedIOException(fault);
        }
    }

    void awaitStagedFile() {
        while (written().isEmpty() && !testEnded.isDone() && !Thread.interrupted()) {
            LockSupport.parkNanos(5_000_000);
        }
    }

    /** Holds {@code large.bin}, {@code a.csv} and {@code b.csv}, in that order. */
    Path archive() throws IOException {
        Path archive = in.resolve("orders.zip");
        try (ZipOutputStream zip = new ZipOutputStream(Files.newOutputStream(archive))) {
            zip.putNextEntry(new ZipEntry("large.bin"));
            zip.write(LARGE);
            for (String name : List.of("a", "b")) {
                zip.putNextEntry(new ZipEntry(name + ".csv"));
                zip.write(name.charAt(0));
            }
        }
        return archive;
    }

    /** With a wrong byte in {@code large.bin}. */
    Path damagedArchive() throws IOException {
        Path archive = archive();
        byte[] bytes = Files.readAllBytes(archive);
        bytes[1000] ^= 1;
        return Files.write(archive, bytes);
    }

    /** Gives some bytes and then blocks for the rest of the test. */
    InputStream stallingStream() {
        return halfThen(testEnded::join);
    }

    InputStream halfThen(Read rest) {
        return new SequenceInputStream(
                new ByteArrayInputStream(LARGE), new InputStream() {
                    @Override
                    public int read() throws IOException {
                        return rest.next();
                    }
                });
    }

    interface Read {
        int next() throws IOException;
    }
}

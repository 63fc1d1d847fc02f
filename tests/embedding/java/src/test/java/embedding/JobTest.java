package embedding;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import howdah.Account;
import howdah.Howdah;
import howdah.HowdahException;
import howdah.Input;
import howdah.Job;
import howdah.Message;
import howdah.Pipeline;
import howdah.Result;
import howdah.Step;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.StringReader;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class JobTest extends Fixture {
    @Test
    void hasTheVersionOfItsLibrary() {
        assertEquals(System.getProperty("expected.version"), Howdah.version());
    }

    @Test
    void unpacksAnArchive() throws IOException {
        Result result = howdah.job(Pipeline.of(
                Step.of("zip-reader", Map.of("file", archive())),
                Step.of("writer", Map.of("directory", out, "output-for-each-file", true))))
                .runAsync().join();

        assertEquals(List.of("a.csv", "b.csv", "large.bin"), written());
        assertArrayEquals(LARGE, Files.readAllBytes(out.resolve("large.bin")));
        assertEquals(3, result.outputs().size());
        assertEquals((long) LARGE.length, result.outputs().get(0).get("bytes"));
    }

    @Test
    void takesAPipelineAsTextOrFileWithParameters() throws IOException {
        String text = """
                params = { to = "" }
                steps = [{ use = "writer", with = { file = { expr = "_to" } } }]
                """;
        Path file = Files.writeString(in.resolve("pipeline.toml"), text);

        howdah.job(Pipeline.fromText(text)).param("to", url("a")).input(Input.of("1")).run();
        howdah.job(Pipeline.fromFile(file)).param("to", url("b")).input(Input.of("2")).run();
        howdah.job(writer("c")).input(Input.of("3")).validate().run();

        assertEquals(List.of("a", "b"), written());
    }

    @Test
    void writesEveryKindOfInput() throws IOException {
        Path file = Files.write(in.resolve("large.bin"), LARGE);
        try (FileSystem zip = FileSystems.newFileSystem(archive())) {
            for (Input input : List.of(Input.of(LARGE), Input.of(new ByteArrayInputStream(LARGE)),
                    Input.of(file), Input.of(zip.getPath("large.bin")))) {
                howdah.write(url("bytes"), input);
                assertArrayEquals(LARGE, Files.readAllBytes(out.resolve("bytes")));
            }
        }
        // Of odd length, so that some surrogate pair is split between two reads.
        String text = "é🐘".repeat(300_000);
        for (Input input : List.of(Input.of(text), Input.of(new StringReader(text)))) {
            howdah.write(url("text"), input);
            assertEquals(text, Files.readString(out.resolve("text")));
        }
        howdah.write(url("empty"), Input.of(new byte[0]));
        assertEquals(0, Files.size(out.resolve("empty")));
    }

    @Test
    void readsAFileByItsLiteralName() throws IOException {
        String url = url("é🐘 [*]%20.bin");
        assertEquals(url, howdah.write(url, Input.of(LARGE)).get("filename"));
        ByteArrayOutputStream content = new ByteArrayOutputStream();
        try (InputStream stream = howdah.read(url)) {
            content.write(stream.read());
            stream.transferTo(content);
            assertEquals(-1, stream.read());
        }
        assertArrayEquals(LARGE, content.toByteArray());
        assertThrows(HowdahException.NotFound.class, () -> howdah.read(url("*")));
    }

    @Test
    void stopsFeedingAWriterThatWantsNoInput() throws IOException {
        Files.writeString(out.resolve("taken"), "old");
        Map<String, Object> output =
                howdah.write(url("taken"), Input.of(LARGE), Map.of("file-action", "ignore"));
        assertEquals("ignored", output.get("result"));
    }

    @Test
    void streamsBodiesAndClosesThoseThatArePassed() throws IOException {
        Pipeline unzip = Pipeline.of(Step.of("zip-reader", Map.of("file", archive())));
        try (Job job = howdah.job(unzip).start()) {
            Iterator<Message> messages = job.iterator();
            Message large = messages.next();
            assertEquals(Byte.toUnsignedInt(LARGE[0]), large.body().read());
            assertArrayEquals(new byte[] {'a'}, messages.next().body().readAllBytes());
            assertThrows(IOException.class, large.body()::read);
            assertEquals("b.csv", job.await().outputs().get(0).get("content-location"));
            assertFalse(messages.hasNext());
            assertEquals(LARGE.length + 2, job.progress().bytesTotal());
        }
    }

    @Test
    void routesTheErrorOfADamagedBodyAndGoesOn() throws IOException {
        Pipeline unzip = Pipeline.of(
                Step.of("zip-reader", Map.of("file", damagedArchive())).and("on-error", "route"));
        List<HowdahException> routed = new ArrayList<>();
        try (Job job = howdah.job(unzip).onError(routed::add).start()) {
            InputStream body = job.iterator().next().body();
            IOException failure = assertThrows(IOException.class, body::readAllBytes);
            assertInstanceOf(HowdahException.Corrupt.class, failure.getCause());
            assertEquals(2, job.await().outputs().size());
        }
        assertEquals("zip-reader", routed.get(0).step());
        assertEquals("large.bin", routed.get(0).original().get("content-location"));
        assertEquals("corrupt", howdah.job(unzip).run().errors().get(0).kind());
    }

    @Test
    void holdsATenantToItsGrants() {
        String config = """
                stores.disk.url = "%s"
                tenants.acme.stores = ["disk"]
                tenants.acme.grants = [{ plugin = "*", allow = ["create"], on = "%s" }]
                """.formatted(url(""), url("allowed"));
        try (Howdah shared = Howdah.openWithConfig(config)) {
            Account acme = shared.tenant("acme");
            acme.write(url("allowed"), Input.of("1"));
            assertThrows(HowdahException.Denied.class, () -> acme.write(url("b"), Input.of("2")));
            assertThrows(NullPointerException.class, () -> shared.tenant(null));
        }
        assertEquals(List.of("allowed"), written());
    }

    @Test
    void describesPluginsAndSuggestsValues() {
        assertTrue(howdah.plugins().get("writer").containsKey("operations"));
        assertTrue(howdah.suggest("writer", "file-action", Map.of()).contains("append"));
    }
}

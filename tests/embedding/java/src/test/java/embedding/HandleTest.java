package embedding;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import howdah.Handle;
import howdah.HandleBuilder;
import howdah.HowdahException;
import howdah.Input;
import howdah.Reply;
import howdah.WriteOptions;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class HandleTest extends Fixture {
    private static final WriteOptions DEFAULTS = WriteOptions.DEFAULTS;

    private HandleBuilder log() {
        return howdah.handle(Map.of("file", url("log"), "write-as", "text"));
    }

    private List<String> lines() throws IOException {
        return Files.readAllLines(out.resolve("log"));
    }

    @Test
    void takesEveryKindOfInput() throws IOException {
        List<Object> closed = new ArrayList<>();
        try (Handle handle = log().onFile(file -> closed.add(file.get("filename"))).open()) {
            assertEquals(Reply.Status.SUCCESS, handle.write(Input.of(new byte[] {'a'})).status());
            handle.write(Input.of(new ByteArrayInputStream(new byte[] {'b'})));
            handle.write(Input.of("c"));
            handle.write(Input.of(Files.writeString(in.resolve("d"), "d")));
            handle.write(Input.of(new StringReader("e")));
            assertEquals(List.of(".log.tmp"), written());
        }
        assertEquals(List.of("a", "b", "c", "d", "e"), lines());
        assertEquals(List.of(url("log")), closed);
    }

    @Test
    void appliesTheOptionsOfOneWrite() throws IOException {
        try (Handle handle = log().open()) {
            handle.write(Input.of("é"),
                    DEFAULTS.writeAs("binary").encoding("ISO-8859-1").permissions("640"));
        }
        assertArrayEquals(new byte[] {(byte) 0xe9}, Files.readAllBytes(out.resolve("log")));
        assertEquals(PosixFilePermissions.fromString("rw-r-----"),
                Files.getPosixFilePermissions(out.resolve("log")));
    }

    @Test
    void callsBackInOrderBeforeCloseReturns() throws IOException {
        List<Reply> submitted = new ArrayList<>();
        List<Reply> landed = new ArrayList<>();
        try (Handle handle = log().callback("landed", landed::add).open()) {
            submitted.add(handle.submit(Input.of("one"), DEFAULTS, "landed"));
            submitted.add(handle.submit(Input.of("{"), DEFAULTS.writeAs("jsonl"), "landed"));
            handle.submit(Input.of("two"), DEFAULTS.key("2"), null);
            handle.submit(Input.of("two"), DEFAULTS.key("2"), null);
        }
        assertEquals(Reply.Status.SUBMITTED, submitted.get(0).status());
        assertEquals(submitted.stream().map(Reply::id).toList(),
                landed.stream().map(Reply::id).toList());
        assertEquals(Reply.Status.SUCCESS, landed.get(0).status());
        assertInstanceOf(HowdahException.Invalid.class, landed.get(1).error());
        assertEquals(List.of("one", "two"), lines());
    }

    @Test
    void takesWritesThatOverlap() throws IOException {
        List<String> numbers = IntStream.range(0, 50).mapToObj(Integer::toString).toList();
        try (Handle handle = log().open()) {
            numbers.stream().map(number -> handle.writeAsync(Input.of(number), DEFAULTS)).toList()
                    .forEach(CompletableFuture::join);
        }
        assertEquals(new HashSet<>(numbers), new HashSet<>(lines()));
    }

    @Test
    void aWriteThatFailsOrIsCancelledAddsNothing() throws IOException {
        Input broken = Input.of(halfThen(() -> {
            throw new IOException("the source broke");
        }));
        try (Handle handle = log().open()) {
            assertThrows(UncheckedIOException.class, () -> handle.write(broken));
            handle.writeAsync(Input.of(stallingStream()), DEFAULTS).cancel(true);
            assertThrows(HowdahException.NotFound.class,
                    () -> handle.write(Input.of(in.resolve("missing"))));
            assertThrows(HowdahException.Invalid.class,
                    () -> handle.submit(Input.of("a"), DEFAULTS, "no such callback"));
            handle.write(Input.of("whole"));
        }
        assertEquals(List.of("whole"), lines());
    }

    @Test
    void aClosedOrTakenHandleIsAnError() {
        Handle handle = log().open();
        assertThrows(HowdahException.Busy.class, () -> log().open());
        handle.close();
        handle.close();
        assertThrows(HowdahException.Invalid.class, () -> handle.write(Input.of("late")));
    }
}

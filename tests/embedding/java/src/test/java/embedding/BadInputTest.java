package embedding;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import howdah.Howdah;
import howdah.HowdahException;
import howdah.Input;
import howdah.Job;
import howdah.Pipeline;
import howdah.Result;
import howdah.Step;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

class BadInputTest extends Fixture {
    @Test
    void aPluginOfAnotherContractIsRefused() {
        try (Howdah foreign = Howdah.open(Path.of(System.getenv("HOWDAH_FOREIGN_CONFIG")))) {
            Pipeline pipeline = Pipeline.of(Step.of("hostile", Map.of("act", "spin")));
            Exception thrown =
                    assertThrows(HowdahException.Unsupported.class, foreign.job(pipeline)::run);
            assertTrue(thrown.getMessage().contains("hostile is refused"));
            foreign.write(url("a"), Input.of("1"));
        }
        assertEquals(List.of("a"), written());
    }

    @Test
    void aStreamThatThrowsHalfWayLeavesNothing() {
        IOException broken = new IOException("the source broke");
        Input input = Input.of(halfThen(() -> {
            awaitStagedFile();
            throw broken;
        }));
        Exception thrown =
                assertThrows(UncheckedIOException.class, () -> howdah.write(url("half"), input));
        assertSame(broken, thrown.getCause());
        assertEquals(List.of(), written());
    }

    @Test
    void aFutureGetsTheSourcesOwnExceptionAndTheOldFileStays() throws IOException {
        Files.writeString(out.resolve("kept"), "old");
        Input input = Input.of(halfThen(() -> {
            throw new IllegalStateException("the source broke");
        }));
        CompletableFuture<Result> future = howdah.job(writer("kept")).input(input).runAsync();
        Exception thrown = assertThrows(CompletionException.class, future::join);
        assertInstanceOf(IllegalStateException.class, thrown.getCause());
        assertEquals(List.of("kept"), written());
        assertEquals("old", Files.readString(out.resolve("kept")));
    }

    @Test
    void aMissingFileOrBrokenTextLeavesNothing() {
        for (Input input : List.of(Input.of(in.resolve("missing")), Input.of("half \ud83d"))) {
            assertThrows(UncheckedIOException.class, () -> howdah.write(url("a"), input));
        }
        assertEquals(List.of(), written());
    }

    @Test
    void cancellingAFutureCleansUp() {
        CompletableFuture<Result> future =
                howdah.job(writer("half")).input(Input.of(stallingStream())).runAsync();
        awaitStagedFile();
        assertTrue(future.cancel(true));
        assertTrue(future.isCancelled());
        assertEquals(List.of(), written());
    }

    @Test
    void aFutureThatTimesOutStopsItsJob() throws InterruptedException {
        CompletableFuture<Result> future =
                howdah.job(writer("half")).input(Input.of(stallingStream())).runAsync();
        awaitStagedFile();
        assertThrows(CompletionException.class, future.orTimeout(1, TimeUnit.MILLISECONDS)::join);
        while (!written().isEmpty()) {
            Thread.sleep(5);
        }
    }

    @Test
    void cancellingAJobOrInterruptingItsThreadCleansUp() {
        Thread waiter = Thread.currentThread();
        for (boolean interrupts : List.of(false, true)) {
            try (Job job = howdah.job(writer("half")).input(Input.of(stallingStream())).start()) {
                awaitStagedFile();
                CompletableFuture.delayedExecutor(100, TimeUnit.MILLISECONDS)
                        .execute(interrupts ? waiter::interrupt : job::cancel);
                assertThrows(HowdahException.Cancelled.class, job::await);
                assertEquals(interrupts, Thread.interrupted());
                assertEquals(List.of(), written());
            }
        }
    }

    @Test
    void whatIsClosedIsAnError() throws IOException {
        Job job = howdah.job(writer("half")).input(Input.of(stallingStream())).start();
        awaitStagedFile();
        InputStream stream = howdah.read("file://" + Files.write(in.resolve("large"), LARGE));
        howdah.close();

        assertEquals(List.of(), written());
        assertThrows(HowdahException.Invalid.class, job::await);
        assertThrows(HowdahException.Invalid.class, howdah::plugins);
        assertThrows(IOException.class, stream::read);
    }

    @Test
    void errorsHaveATypeACauseAndAFix() throws IOException {
        Files.writeString(out.resolve("taken"), "old");
        HowdahException taken = assertThrows(HowdahException.AlreadyExists.class,
                () -> howdah.write(url("taken"), Input.of(LARGE), Map.of("file-action", "error")));
        assertEquals("writer", taken.step());
        assertTrue(taken.getMessage().contains("taken"));
        assertFalse(taken.resolution().isEmpty());

        assertThrows(HowdahException.Invalid.class, () -> Howdah.openWithConfig("no-such-key = 1"));
        assertThrows(HowdahException.Invalid.class, () -> howdah.job(Pipeline.fromText("[")).run());
        Pipeline notJson = Pipeline.of(Step.of("writer", Map.of("file", new Object())));
        assertThrows(IllegalArgumentException.class, () -> howdah.job(notJson).run());
        assertThrows(NullPointerException.class, () -> Input.of((InputStream) null));
    }

    /** The JVM and the WebAssembly engine both handle SIGSEGV. */
    @Test
    void theJvmStillGetsItsOwnFaults() {
        howdah.write(url("a"), Input.of("loads a plugin"));
        assertThrows(StackOverflowError.class, () -> descend(0));
        howdah.write(url("b"), Input.of("still works"));
    }

    private static int descend(int depth) {
        return depth < 0 ? 0 : descend(depth + 1) + 1;
    }
}

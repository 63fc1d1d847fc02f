package howdah;

import com.sun.jna.Pointer;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** One of the library's background tasks. */
final class Task implements AutoCloseable {
    static final int CHUNK_BYTES = 1 << 20;
    /** An interrupt is noticed only between calls. */
    private static final long SLICE_MS = 50;

    /** A function of the library that starts a task. */
    interface Starter {
        Pointer start(long owner, byte[] request, long[] task);
    }

    private final long id;

    Task(Starter starter, long owner, Map<String, ?> request) {
        long[] task = new long[1];
        Calls.check(starter.start(owner, Calls.text(Json.write(request)), task));
        id = task[0];
    }

    static Thread startThread(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    long id() {
        return id;
    }

    Map<String, Object> nextEvent() {
        long[] event = new long[1];
        do {
            stopIfInterrupted();
            Calls.check(Calls.next(id, SLICE_MS, event));
        } while (event[0] == 0);
        return Calls.takeJson(new Pointer(event[0]));
    }

    /** Waits for the end of a task that has no other events, and closes it. */
    Object outcome() {
        try (this) {
            return nextEvent().get("end");
        }
    }

    /** Refills a direct buffer from the last message's body. It stays empty at the body's end. */
    void read(ByteBuffer buffer) {
        long[] length = {-1};
        buffer.limit(0);
        while (length[0] < 0) {
            stopIfInterrupted();
            Calls.check(Calls.read(id, buffer, buffer.capacity(), SLICE_MS, length));
        }
        buffer.limit((int) length[0]);
    }

    /** False if the task wants no more input, or is closed. Its outcome then tells why. */
    boolean write(Pointer bytes, int length) {
        byte[] taken = new byte[1];
        while (taken[0] == 0) {
            stopIfInterrupted();
            try {
                Calls.check(Calls.write(id, bytes, length, SLICE_MS, taken));
            } catch (HowdahException.Cancelled | HowdahException.Invalid endedOrClosed) {
                return false;
            }
        }
        return true;
    }

    /** Here and below, an error says only that the task has ended or is closed. */
    void endInput(Throwable failure) {
        Calls.free(Calls.endInput(id, failure == null ? null : Calls.text(failure.toString())));
    }

    void cancel() {
        Calls.free(Calls.cancel(id));
    }

    /** Synchronised, so that a second caller also waits for the cleaning up. */
    @Override
    public synchronized void close() {
        Calls.free(Calls.close(id));
    }

    Map<String, Object> progress() {
        long[] report = new long[1];
        Calls.check(Calls.progress(id, report));
        return Calls.takeJson(new Pointer(report[0]));
    }

    /** Does {@code work} on a thread of its own. Cancelling the future cancels this task. */
    <T> CompletableFuture<T> inBackground(Supplier<T> work) {
        CompletableFuture<T> future = new CompletableFuture<>() {
            @Override
            public boolean cancel(boolean mayInterrupt) {
                boolean isCancelled = super.cancel(mayInterrupt);
                close();
                return isCancelled;
            }
        };
        // `orTimeout` completes a future without cancelling it.
        future.whenComplete((value, failure) -> cancel());
        startThread("howdah-future", () -> {
            try {
                future.complete(work.get());
            } catch (RuntimeException | Error failure) {
                future.completeExceptionally(failure);
            }
        });
        return future;
    }

    void stopIfInterrupted() {
        if (Thread.currentThread().isInterrupted()) {
            close();
            throw HowdahException.of("cancelled", "the thread was interrupted", "");
        }
    }
}

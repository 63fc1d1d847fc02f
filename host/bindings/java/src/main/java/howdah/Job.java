package howdah;

import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * A running pipeline. It runs only a bounded way ahead of the one thread that takes its messages.
 * {@link #cancel}, {@link #close} and {@link #progress} may be called from any thread.
 */
public final class Job implements AutoCloseable, Iterable<Message> {
    private final Task task;
    private final List<HowdahException> errors = new ArrayList<>();
    private final Consumer<HowdahException> onError;
    private ByteBuffer buffer;
    private Body body;
    /** The event of a message that the iterator has announced and not yet given out. */
    private Map<String, Object> pending;
    private Map<String, Object> summary;
    private volatile Progress lastProgress;
    private volatile RuntimeException inputFailure;

    Job(Task task, Input input, Consumer<HowdahException> onError) {
        this.task = task;
        this.onError = onError == null ? errors::add : onError;
        if (input != null) {
            Task.startThread("howdah-input", () -> feed(input));
        }
    }

    /** {@return the messages that are left} Its {@code hasNext} closes the last one's body. */
    @Override
    public Iterator<Message> iterator() {
        return new Iterator<>() {
            @Override
            public boolean hasNext() {
                return advance();
            }

            @Override
            public Message next() {
                if (!advance()) {
                    throw new NoSuchElementException();
                }
                body = (Boolean) pending.get("body") ? new Body(task, buffer()) : null;
                return new Message(takeHeader(), body);
            }
        };
    }

    /**
     * Runs to the end. Bodies that are left are read and dropped.
     *
     * @return the outputs that were left, and the errors
     */
    public Result await() {
        List<Map<String, Object>> outputs = new ArrayList<>();
        while (advance()) {
            outputs.add(takeHeader());
        }
        Map<String, Long> counts = new TreeMap<>();
        Json.object(summary.get("counts")).forEach((name, count) -> counts.put(name, (Long) count));
        return new Result(
                outputs, errors, (Long) summary.get("routed"), (Long) summary.get("discarded"),
                counts);
    }

    /**
     * Does {@link #await} on another thread.
     *
     * @return a future whose {@code cancel} stops the job, and returns when that has cleaned up
     */
    public CompletableFuture<Result> awaitAsync() {
        return task.inBackground(this::await);
    }

    /** {@return how far the job is} */
    public Progress progress() {
        Map<String, Object> report;
        try {
            report = task.progress();
        } catch (HowdahException.Invalid closed) {
            if (lastProgress == null) {
                throw closed;
            }
            return lastProgress;
        }
        return new Progress(
                (Long) report.get("files_total"), (Long) report.get("bytes_total"),
                (Long) report.get("files_done"), (Long) report.get("bytes_done"));
    }

    /** Asks the job to stop. Whoever waits for it gets {@link HowdahException.Cancelled}. */
    public void cancel() {
        task.cancel();
    }

    /** Cancels the job if it still runs, and returns when it has cleaned up. */
    @Override
    public void close() {
        task.close();
    }

    /** The body of the only message, as a stream that owns the job and ends well if that does. */
    InputStream onlyBody() {
        if (!advance()) {
            return InputStream.nullInputStream();
        }
        takeHeader();
        return new Body(task, buffer()) {
            @Override
            void onEnd() {
                await();
            }

            @Override
            public void close() {
                super.close();
                task.close();
            }
        };
    }

    private ByteBuffer buffer() {
        if (buffer == null) {
            buffer = ByteBuffer.allocateDirect(Task.CHUNK_BYTES);
        }
        return buffer;
    }

    private Map<String, Object> takeHeader() {
        Map<String, Object> header = Json.object(pending.get("message"));
        pending = null;
        return header;
    }

    private boolean advance() {
        if (body != null) {
            body.close();
        }
        try {
            while (pending == null && summary == null) {
                take(task.nextEvent());
            }
        } catch (RuntimeException | Error failure) {
            close();
            if (inputFailure != null && failure instanceof HowdahException) {
                throw inputFailure;
            }
            throw failure;
        }
        if (summary != null && inputFailure != null) {
            throw inputFailure;
        }
        return pending != null;
    }

    private void take(Map<String, Object> event) {
        if (event.containsKey("message")) {
            pending = event;
        } else if (event.containsKey("routed")) {
            onError.accept(HowdahException.from(Json.object(event.get("routed"))));
        } else {
            summary = Json.object(event.get("end"));
            lastProgress = progress();
            close();
        }
    }

    private void feed(Input input) {
        try {
            input.writeTo(task);
            task.endInput(null);
        } catch (RuntimeException failure) {
            inputFailure = failure;
            task.endInput(failure);
        } catch (Throwable failure) {
            // Without an end to its input the job would wait for ever.
            task.endInput(failure);
            throw failure;
        }
    }
}

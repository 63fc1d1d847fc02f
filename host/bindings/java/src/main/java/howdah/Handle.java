package howdah;

import java.lang.System.Logger.Level;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;

/** An open rolling file. Threads can share it, and writes that arrive together share a sync. */
public final class Handle implements AutoCloseable {
    private final Task task;
    private final Map<String, Consumer<Reply>> callbacks;
    private final Consumer<Map<String, Object>> onFile;
    private final Thread listener;
    private final AtomicReference<HowdahException> failure = new AtomicReference<>();

    Handle(Task task, Map<String, Consumer<Reply>> callbacks,
            Consumer<Map<String, Object>> onFile) {
        this.task = task;
        this.callbacks = callbacks;
        this.onFile = onFile;
        try {
            listenUntil("opened");
        } catch (RuntimeException | Error unopened) {
            task.close();
            throw unopened;
        }
        listener = Task.startThread("howdah-handle", this::listen);
    }

    /**
     * Adds one message.
     *
     * @param data the message
     * @return once it is synced to the store
     */
    public Reply write(Input data) {
        return write(data, WriteOptions.DEFAULTS);
    }

    /**
     * Adds one message, with settings of its own.
     *
     * @param data the message
     * @param options its settings
     * @return once it is synced to the store
     */
    public Reply write(Input data, WriteOptions options) {
        return finish(start(data, options.request()), data);
    }

    /**
     * Adds one message on another thread. Writes that overlap land in any order.
     *
     * @param data the message
     * @param options its settings
     * @return a future that completes once it is synced to the store. A write that is cancelled
     *     lands whole or not at all
     */
    public CompletableFuture<Reply> writeAsync(Input data, WriteOptions options) {
        Task write = start(data, options.request());
        return write.inBackground(() -> finish(write, data));
    }

    /**
     * Queues one message on the local disk. It is written once, after a crash by the next open.
     *
     * @param data the message
     * @param options its settings
     * @param callback the name of the callback that gets the outcome, or null
     * @return once it is queued
     */
    public Reply submit(Input data, WriteOptions options, String callback) {
        Map<String, Object> request = Json.with(options.request(), "async", true);
        return finish(start(data, Json.with(request, "callback", callback)), data);
    }

    /** Finishes the submitted writes and their callbacks, and gives the file its name. */
    @Override
    public void close() {
        if (Thread.currentThread() == listener) {
            throw HowdahException.of(
                    "invalid", "a callback cannot close its handle", "Close it on another thread.");
        }
        task.endInput(null);
        try {
            listener.join();
        } catch (InterruptedException interrupt) {
            Thread.currentThread().interrupt();
            task.stopIfInterrupted();
        }
        HowdahException unreported = failure.getAndSet(null);
        if (unreported != null) {
            throw unreported;
        }
    }

    /** The library opens a local file itself, so that a tenant's grants apply to it. */
    private Task start(Input data, Map<String, Object> request) {
        return new Task(Calls::handleWrite, task.id(),
                Json.with(request, "localFilePath", data.localFilePath()));
    }

    private static Reply finish(Task write, Input data) {
        try (write) {
            if (data.localFilePath() == null) {
                data.writeTo(write);
                write.endInput(null);
            }
            Reply reply = Reply.from(Json.object(write.outcome()));
            if (reply.error() != null) {
                throw reply.error();
            }
            return reply;
        }
    }

    private void listen() {
        try (task) {
            listenUntil("end");
        } catch (HowdahException error) {
            failure.set(error);
        }
    }

    private void listenUntil(String last) {
        for (Map<String, Object> event; !(event = task.nextEvent()).containsKey(last); ) {
            try {
                if (event.get("callback") instanceof String name) {
                    callbacks.get(name).accept(Reply.from(Json.object(event.get("reply"))));
                } else if (event.containsKey("file")) {
                    onFile.accept(Json.object(event.get("file")));
                }
            } catch (RuntimeException | Error thrown) {
                System.getLogger("howdah").log(Level.ERROR, "a handle's callback failed", thrown);
            }
        }
    }
}

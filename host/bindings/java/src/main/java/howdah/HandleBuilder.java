package howdah;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;

/**
 * A handle that is being set up. See {@link Howdah#handle}. Its listeners are called in order, on
 * a thread of the handle's own, and what they throw is logged.
 */
public final class HandleBuilder {
    private final long host;
    private final Map<String, Object> request;
    private final Map<String, Consumer<Reply>> callbacks = new LinkedHashMap<>();
    private Consumer<Map<String, Object>> onFile = header -> {};

    HandleBuilder(long host, Map<String, Object> request) {
        this.host = host;
        this.request = request;
    }

    /**
     * Registers a callback.
     *
     * @param name by which {@link Handle#submit} names it
     * @param callback gets the outcome of each such write, at least once
     * @return this builder
     */
    public HandleBuilder callback(String name, Consumer<Reply> callback) {
        callbacks.put(name, callback);
        return this;
    }

    /**
     * Registers a listener for the files that are closed.
     *
     * @param listener gets the step's output for each
     * @return this builder
     */
    public HandleBuilder onFile(Consumer<Map<String, Object>> listener) {
        onFile = listener;
        return this;
    }

    /**
     * Opens the file, and writes what was submitted before a crash.
     *
     * @return the handle, which must be closed
     */
    public Handle open() {
        Task task =
                new Task(Calls::handle, host, Json.with(request, "callbacks", callbacks.keySet()));
        return new Handle(task, Map.copyOf(callbacks), onFile);
    }
}

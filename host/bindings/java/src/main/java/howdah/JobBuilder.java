package howdah;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/** A job that is being set up. See {@link Howdah#job}. */
public final class JobBuilder {
    private final long host;
    private final Map<String, Object> request;
    private final Map<String, Object> params = new LinkedHashMap<>();
    private Input input;
    private Consumer<HowdahException> onError;

    JobBuilder(long host, Map<String, Object> request) {
        this.host = host;
        this.request = Json.with(request, "params", params);
    }

    /**
     * Sets one of the pipeline's parameters.
     *
     * @param name as declared under {@code params}
     * @param value text is read as the type of the parameter's default
     * @return this builder
     */
    public JobBuilder param(String name, Object value) {
        params.put(name, value);
        return this;
    }

    /**
     * Gives the body for a first step that needs one.
     *
     * @param data read on a thread of the job's own
     * @return this builder
     */
    public JobBuilder input(Input data) {
        input = data;
        return this;
    }

    /**
     * Makes this a validation run, which checks each change and makes none.
     *
     * @return this builder
     */
    public JobBuilder validate() {
        request.put("validate", true);
        return this;
    }

    /**
     * Streams the error view, instead of collecting it in {@link Result#errors}.
     *
     * @param view called on the thread that waits for the job. If it throws, the job is cancelled
     * @return this builder
     */
    public JobBuilder onError(Consumer<HowdahException> view) {
        onError = view;
        return this;
    }

    /**
     * Starts the job, for a caller that wants its messages' bodies or its progress.
     *
     * @return the job, which must be closed
     */
    public Job start() {
        Task task = new Task(Calls::job, host, Json.with(request, "input", input != null));
        return new Job(task, input, onError);
    }

    /**
     * Runs the job to its end.
     *
     * @return its outputs and errors
     */
    public Result run() {
        return start().await();
    }

    /**
     * Runs the job on another thread.
     *
     * @return a future whose {@code cancel} stops the job, and returns when that has cleaned up
     */
    public CompletableFuture<Result> runAsync() {
        return start().awaitAsync();
    }
}

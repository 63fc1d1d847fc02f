package howdah;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;

/** A chain of steps. It is checked when a job starts, and can be run many times. */
public final class Pipeline {
    private final Map<String, Object> request;

    private Pipeline(String key, Object value) {
        request = Map.of(key, value);
    }

    /**
     * {@return the pipeline that some text describes}
     *
     * @param text TOML or JSON
     */
    public static Pipeline fromText(String text) {
        return new Pipeline("pipeline", text);
    }

    /**
     * {@return the pipeline in a file}
     *
     * @param file TOML or JSON, read each time that a job starts
     */
    public static Pipeline fromFile(Path file) {
        return new Pipeline("pipeline-file", file.toAbsolutePath().toString());
    }

    /**
     * {@return a pipeline of the same shape as its JSON}
     *
     * @param document with {@code steps}, and any of {@code params}, {@code on-success} and {@code
     *     on-failure}
     */
    public static Pipeline fromMap(Map<String, ?> document) {
        return new Pipeline("pipeline", document);
    }

    /**
     * {@return a pipeline that has only steps}
     *
     * @param steps in order
     */
    public static Pipeline of(Step... steps) {
        return fromMap(Map.of("steps", Arrays.stream(steps).map(Step::document).toList()));
    }

    Map<String, Object> request() {
        return request;
    }
}

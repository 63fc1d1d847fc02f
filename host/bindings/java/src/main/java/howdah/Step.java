package howdah;

import java.util.Map;

/** One step of a {@link Pipeline}. It is immutable. */
public final class Step {
    private final Map<String, Object> document;

    private Step(Map<String, Object> document) {
        this.document = document;
    }

    /**
     * {@return a step}
     *
     * @param use {@code PLUGIN} or {@code PLUGIN.OPERATION}
     * @param settings the operation's
     */
    public static Step of(String use, Map<String, ?> settings) {
        return new Step(Map.of("use", use, "with", Map.copyOf(settings)));
    }

    /**
     * {@return this step with one more key}
     *
     * @param key such as {@code label}, {@code when} or {@code on-error}
     * @param value as in a pipeline's JSON
     */
    public Step and(String key, Object value) {
        return new Step(Json.with(document, key, value));
    }

    Map<String, Object> document() {
        return document;
    }
}

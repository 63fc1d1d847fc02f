package howdah;

import java.util.Map;

/** Settings for one write to a {@link Handle}. It is immutable. */
public final class WriteOptions {
    /** Leaves everything as the handle was opened. */
    public static final WriteOptions DEFAULTS = new WriteOptions(Map.of());

    private final Map<String, Object> request;

    private WriteOptions(Map<String, Object> request) {
        this.request = request;
    }

    /**
     * {@return these options with another form of message}
     *
     * @param form {@code binary}, {@code text} or {@code jsonl}
     */
    public WriteOptions writeAs(String form) {
        return new WriteOptions(Json.with(request, "writeAs", form));
    }

    /**
     * {@return these options with a character set to write the message in}
     *
     * @param name an IANA name
     */
    public WriteOptions encoding(String name) {
        return new WriteOptions(Json.with(request, "encoding", name));
    }

    /**
     * {@return these options with a mode for the open file}
     *
     * @param mode such as {@code 640}, {@code rw-r-----} or {@code u=rw,g=r}
     */
    public WriteOptions permissions(String mode) {
        return new WriteOptions(Json.with(request, "permissions", mode));
    }

    /**
     * {@return these options with a key that makes it safe to repeat a submitted write}
     *
     * @param key a write with the key of a recent one is answered as that was, and not made again
     */
    public WriteOptions key(String key) {
        return new WriteOptions(Json.with(request, "key", key));
    }

    Map<String, Object> request() {
        return request;
    }
}

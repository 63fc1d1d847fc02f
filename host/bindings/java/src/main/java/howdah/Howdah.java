package howdah;

import java.nio.file.Path;
import java.util.Map;
import java.util.Objects;

/**
 * A host: a configuration, its loaded plugins and its connections. Keep one for the life of a
 * program. Its own jobs run for the operator.
 *
 * <pre>{@code
 * try (Howdah howdah = Howdah.open()) {
 *     howdah.write("hdfs://nn:8020/landing/orders.csv", Input.of(Path.of("orders.csv")));
 * }
 * }</pre>
 */
public final class Howdah extends Account implements AutoCloseable {
    private Howdah(Map<String, String> options) {
        super(openHost(options), null);
    }

    /** {@return a host with no configuration, whose credentials come from the environment} */
    public static Howdah open() {
        return new Howdah(Map.of());
    }

    /**
     * {@return a host with the configuration in a file}
     *
     * @param configFile TOML or JSON
     */
    public static Howdah open(Path configFile) {
        return new Howdah(Map.of("config-file", configFile.toAbsolutePath().toString()));
    }

    /**
     * {@return a host with a configuration that is given as text}
     *
     * @param config TOML or JSON
     */
    public static Howdah openWithConfig(String config) {
        return new Howdah(Map.of("config", config));
    }

    /** {@return the version of the native library} */
    public static String version() {
        return Calls.version();
    }

    /**
     * {@return this host as a tenant has it: only its stores, grants and limits}
     *
     * @param name of a tenant in the configuration
     */
    public Account tenant(String name) {
        // No name would mean the operator.
        return new Account(host(), Objects.requireNonNull(name));
    }

    /** Cancels all that still runs, and returns when it has cleaned up. */
    @Override
    public void close() {
        // The only error is that it is closed already.
        Calls.free(Calls.close(host()));
    }

    private static long openHost(Map<String, String> options) {
        long[] host = new long[1];
        Calls.check(Calls.open(Calls.text(Json.write(options)), host));
        return host[0];
    }
}

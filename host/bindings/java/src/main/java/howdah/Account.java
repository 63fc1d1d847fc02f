package howdah;

import java.io.InputStream;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** What the operator or one tenant can do on a host. Threads can share it. */
public sealed class Account permits Howdah {
    private final long host;
    private final String tenant;

    Account(long host, String tenant) {
        this.host = host;
        this.tenant = tenant;
    }

    /**
     * {@return a job to set up and run}
     *
     * @param pipeline its steps
     */
    public JobBuilder job(Pipeline pipeline) {
        return new JobBuilder(host, request(pipeline.request()));
    }

    /**
     * Opens one file for reading.
     *
     * @param url taken literally, never as a pattern
     * @return a stream that must be closed. If it fails, the cause of the {@code IOException} is a
     *     {@link HowdahException}
     */
    public InputStream read(String url) {
        return read(url, Map.of());
    }

    /**
     * Like {@link #read(String)}, with settings.
     *
     * @param url taken literally, never as a pattern
     * @param settings those of {@code file-ops.read}, such as {@code store}
     * @return a stream that must be closed
     */
    public InputStream read(String url, Map<String, ?> settings) {
        Map<String, Object> all = Json.with(Json.with(settings, "path", url), "glob", false);
        return job(Pipeline.of(Step.of("file-ops.read", all))).start().onlyBody();
    }

    /**
     * Writes one file, which appears whole or not at all.
     *
     * @param url replaced if it exists
     * @param data the content
     * @return the writer's output
     */
    public Map<String, Object> write(String url, Input data) {
        return write(url, data, Map.of());
    }

    /**
     * Like {@link #write(String, Input)}, with settings.
     *
     * @param url the file
     * @param data the content
     * @param settings those of {@code writer}, such as {@code file-action}
     * @return the writer's output
     */
    public Map<String, Object> write(String url, Input data, Map<String, ?> settings) {
        Map<String, Object> all = Json.with(settings, "file", url);
        all.putIfAbsent("write-empty-file", true);
        return job(Pipeline.of(Step.of("writer", all))).input(data).run().outputs().get(0);
    }

    /**
     * {@return a rolling file to set up and open}
     *
     * @param settings those of {@code writer.roll}
     */
    public HandleBuilder handle(Map<String, ?> settings) {
        return new HandleBuilder(host, request(Map.of("settings", settings)));
    }

    /** {@return each plugin's description, with a JSON Schema for each operation's settings} */
    public Map<String, Map<String, Object>> plugins() {
        Map<String, Map<String, Object>> plugins = new LinkedHashMap<>();
        Json.object(new Task(Calls::plugins, host, request(Map.of())).outcome())
                .forEach((name, description) -> plugins.put(name, Json.object(description)));
        return plugins;
    }

    /**
     * {@return values for one setting of an operation}
     *
     * @param use {@code PLUGIN} or {@code PLUGIN.OPERATION}
     * @param setting the one to find values for
     * @param chosen the settings so far
     */
    public List<String> suggest(String use, String setting, Map<String, ?> chosen) {
        Map<String, Object> asked = request(Map.of("use", use, "setting", setting, "with", chosen));
        List<?> values = (List<?>) new Task(Calls::suggest, host, asked).outcome();
        return values.stream().map(String.class::cast).toList();
    }

    long host() {
        return host;
    }

    private Map<String, Object> request(Map<String, ?> fields) {
        return Json.with(fields, "tenant", tenant);
    }
}

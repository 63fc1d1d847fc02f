package howdah;

import java.util.List;
import java.util.Map;

/**
 * How a job ended.
 *
 * @param outputs the headers of the messages that were not taken by iterating
 * @param errors the error view, unless {@link JobBuilder#onError} took it
 * @param routed how many errors went to the error view
 * @param discarded how many errors were dropped
 * @param counts figures that the plugins kept, such as {@code links-passed-over}
 */
public record Result(
        List<Map<String, Object>> outputs,
        List<HowdahException> errors,
        long routed,
        long discarded,
        Map<String, Long> counts) {}

package howdah;

import java.io.InputStream;
import java.util.Map;

/**
 * One output of a job.
 *
 * @param header the message's fields
 * @param body null if there is none. It can be read until the job is asked for its next message.
 *     If it fails, the cause of the {@code IOException} is a {@link HowdahException}
 */
public record Message(Map<String, Object> header, InputStream body) {}

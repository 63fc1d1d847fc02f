package howdah;

import java.util.Locale;
import java.util.Map;

/**
 * The answer to a write to a {@link Handle}, and what a callback is given.
 *
 * @param status how it went
 * @param message the same for a person
 * @param id of a submitted write, else null. After a crash a callback may come twice with one id
 * @param error of a failure, else null
 */
public record Reply(Status status, String message, String id, HowdahException error) {
    /** How a write went. */
    public enum Status {
        /** The message is synced to the store. */
        SUCCESS,
        /** The message is not acknowledged. Only a callback gets this; a write throws the error. */
        FAILURE,
        /** The message is queued on the local disk, and is written once, even after a crash. */
        SUBMITTED
    }

    static Reply from(Map<String, Object> document) {
        Map<String, Object> error = Json.object(document.get("error"));
        return new Reply(
                Status.valueOf(((String) document.get("status")).toUpperCase(Locale.ROOT)),
                (String) document.get("message"),
                (String) document.get("id"),
                error == null ? null : HowdahException.from(error));
    }
}

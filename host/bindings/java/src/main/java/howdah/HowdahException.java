package howdah;

import java.util.Map;

/** An error document. Each kind of error has a subclass, nested in this one. */
public abstract sealed class HowdahException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** As JSON, which can be serialised whatever the header holds. */
    private final String document;

    private HowdahException(Map<String, ?> document) {
        super(describe(document));
        this.document = Json.write(document);
    }

    static HowdahException from(Map<String, ?> document) {
        return switch ((String) document.get("error")) {
            case "not-found" -> new NotFound(document);
            case "already-exists" -> new AlreadyExists(document);
            case "denied" -> new Denied(document);
            case "forbidden" -> new Forbidden(document);
            case "unauthenticated" -> new Unauthenticated(document);
            case "unavailable" -> new Unavailable(document);
            case "busy" -> new Busy(document);
            case "unsupported" -> new Unsupported(document);
            case "invalid" -> new Invalid(document);
            case "corrupt" -> new Corrupt(document);
            case "limit" -> new Limit(document);
            case "plugin-failed" -> new PluginFailed(document);
            case "cancelled" -> new Cancelled(document);
            default -> new Other(document);
        };
    }

    static HowdahException of(String kind, String message, String resolution) {
        return from(Map.of("error", kind, "message", message, "resolution", resolution));
    }

    private static String describe(Map<String, ?> document) {
        String step = document.get("step") instanceof String label ? label + ": " : "";
        String fix = document.get("resolution") instanceof String text ? text : "";
        return step + document.get("message") + (fix.isEmpty() ? "" : ". " + fix);
    }

    /** {@return the kind's name, such as <code>not-found</code>} */
    public String kind() {
        return (String) field("error");
    }

    /** {@return what to do about the error} */
    public String resolution() {
        return (String) field("resolution");
    }

    /** {@return the label of the step, or null if the error is the whole job's} */
    public String step() {
        return (String) field("step");
    }

    /** {@return the header of the message that the error is about, or null} */
    public Map<String, Object> original() {
        return Json.object(field("original"));
    }

    private Object field(String name) {
        return Json.object(Json.read(document)).get(name);
    }

    /** The name is missing. */
    public static final class NotFound extends HowdahException {
        private static final long serialVersionUID = 1;

        private NotFound(Map<String, ?> document) {
            super(document);
        }
    }

    /** The name is taken. */
    public static final class AlreadyExists extends HowdahException {
        private static final long serialVersionUID = 1;

        private AlreadyExists(Map<String, ?> document) {
            super(document);
        }
    }

    /** A grant refused. */
    public static final class Denied extends HowdahException {
        private static final long serialVersionUID = 1;

        private Denied(Map<String, ?> document) {
            super(document);
        }
    }

    /** The store refused. */
    public static final class Forbidden extends HowdahException {
        private static final long serialVersionUID = 1;

        private Forbidden(Map<String, ?> document) {
            super(document);
        }
    }

    /** Credentials are missing or wrong, or a certificate is not trusted. */
    public static final class Unauthenticated extends HowdahException {
        private static final long serialVersionUID = 1;

        private Unauthenticated(Map<String, ?> document) {
            super(document);
        }
    }

    /** A lost connection or a passing fault. The only kind worth a retry. */
    public static final class Unavailable extends HowdahException {
        private static final long serialVersionUID = 1;

        private Unavailable(Map<String, ?> document) {
            super(document);
        }
    }

    /** Another writer holds the file, or changed it. */
    public static final class Busy extends HowdahException {
        private static final long serialVersionUID = 1;

        private Busy(Map<String, ?> document) {
            super(document);
        }
    }

    /** The store or this build cannot do that. */
    public static final class Unsupported extends HowdahException {
        private static final long serialVersionUID = 1;

        private Unsupported(Map<String, ?> document) {
            super(document);
        }
    }

    /** The request makes no sense, or names something that is closed. */
    public static final class Invalid extends HowdahException {
        private static final long serialVersionUID = 1;

        private Invalid(Map<String, ?> document) {
            super(document);
        }
    }

    /** The data is damaged. */
    public static final class Corrupt extends HowdahException {
        private static final long serialVersionUID = 1;

        private Corrupt(Map<String, ?> document) {
            super(document);
        }
    }

    /** A limit or quota is reached. */
    public static final class Limit extends HowdahException {
        private static final long serialVersionUID = 1;

        private Limit(Map<String, ?> document) {
            super(document);
        }
    }

    /** A plugin crashed. */
    public static final class PluginFailed extends HowdahException {
        private static final long serialVersionUID = 1;

        private PluginFailed(Map<String, ?> document) {
            super(document);
        }
    }

    /** The job was stopped. */
    public static final class Cancelled extends HowdahException {
        private static final long serialVersionUID = 1;

        private Cancelled(Map<String, ?> document) {
            super(document);
        }
    }

    /** Anything else. */
    public static final class Other extends HowdahException {
        private static final long serialVersionUID = 1;

        private Other(Map<String, ?> document) {
            super(document);
        }
    }
}

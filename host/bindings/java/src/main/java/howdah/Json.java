package howdah;

import com.google.gson.ToNumberPolicy;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonWriter;
import java.io.IOException;
import java.io.StringReader;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** JSON as plain Java values. Gson's data binding would turn any stray object into settings. */
final class Json {
    private Json() {}

    static Object read(String text) {
        try {
            return read(new JsonReader(new StringReader(text)));
        } catch (IOException fault) {
            throw new UncheckedIOException(fault);
        }
    }

    static String write(Object value) {
        StringWriter text = new StringWriter();
        try {
            write(new JsonWriter(text), value);
        } catch (IOException fault) {
            throw new UncheckedIOException(fault);
        }
        return text.toString();
    }

    @SuppressWarnings("unchecked") // `read` makes no other kind of map.
    static Map<String, Object> object(Object value) {
        return (Map<String, Object>) value;
    }

    /** A copy of {@code object} with one more entry, or without it if {@code value} is null. */
    static Map<String, Object> with(Map<String, ?> object, String key, Object value) {
        Map<String, Object> copy = new LinkedHashMap<>(object);
        copy.compute(key, (name, old) -> value);
        return copy;
    }

    private static Object read(JsonReader in) throws IOException {
        switch (in.peek()) {
            case BEGIN_OBJECT:
                Map<String, Object> object = new LinkedHashMap<>();
                in.beginObject();
                while (in.hasNext()) {
                    object.put(in.nextName(), read(in));
                }
                in.endObject();
                return object;
            case BEGIN_ARRAY:
                List<Object> list = new ArrayList<>();
                in.beginArray();
                while (in.hasNext()) {
                    list.add(read(in));
                }
                in.endArray();
                return list;
            case NUMBER:
                return ToNumberPolicy.LONG_OR_DOUBLE.readNumber(in);
            case BOOLEAN:
                return in.nextBoolean();
            case NULL:
                in.nextNull();
                return null;
            default:
                return in.nextString();
        }
    }

    private static void write(JsonWriter out, Object value) throws IOException {
        if (value == null) {
            out.nullValue();
        } else if (value instanceof CharSequence text) {
            out.value(text.toString());
        } else if (value instanceof Number number) {
            out.value(number);
        } else if (value instanceof Boolean truth) {
            out.value(truth);
        } else if (value instanceof Path path) {
            // Without a scheme it would be a path in the project store. Locations are not escaped.
            out.value("file://" + path.toAbsolutePath());
        } else if (value instanceof Map<?, ?> object) {
            out.beginObject();
            for (Map.Entry<?, ?> entry : object.entrySet()) {
                write(out.name(entry.getKey().toString()), entry.getValue());
            }
            out.endObject();
        } else if (value instanceof Iterable<?> items) {
            out.beginArray();
            for (Object item : items) {
                write(out, item);
            }
            out.endArray();
        } else {
            throw new IllegalArgumentException(
                    "a " + value.getClass().getName() + " cannot be given to Howdah as JSON");
        }
    }
}

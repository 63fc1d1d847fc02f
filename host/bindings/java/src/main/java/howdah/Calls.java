package howdah;

import com.sun.jna.Native;
import com.sun.jna.Pointer;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Map;

/** The functions of howdah.h, on a 64-bit machine. An array of one element is an out-parameter. */
final class Calls {
    static {
        Native.register(Calls.class, NativeLoader.load());
    }

    private Calls() {}

    static native String version();

    static native void free(Pointer text);

    static native Pointer open(byte[] options, long[] host);

    static native Pointer job(long host, byte[] request, long[] task);

    static native Pointer plugins(long host, byte[] request, long[] task);

    static native Pointer suggest(long host, byte[] request, long[] task);

    static native Pointer handle(long host, byte[] request, long[] task);

    static native Pointer handleWrite(long handle, byte[] request, long[] task);

    static native Pointer write(long task, Pointer bytes, long length, long waitMs, byte[] taken);

    static native Pointer endInput(long task, byte[] failure);

    static native Pointer next(long task, long waitMs, long[] event);

    static native Pointer read(long task, ByteBuffer into, long room, long waitMs, long[] length);

    static native Pointer progress(long task, long[] report);

    static native Pointer cancel(long task);

    static native Pointer close(long id);

    /** Throws the error that a function returned, if it returned one. */
    static void check(Pointer error) {
        if (error != null) {
            throw HowdahException.from(takeJson(error));
        }
    }

    static Map<String, Object> takeJson(Pointer text) {
        try {
            return Json.object(Json.read(text.getString(0, StandardCharsets.UTF_8.name())));
        } finally {
            free(text);
        }
    }

    /** JNA's own conversion would use the platform's character set. */
    static byte[] text(String text) {
        return (text + '\0').getBytes(StandardCharsets.UTF_8);
    }
}

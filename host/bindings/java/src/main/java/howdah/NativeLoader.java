package howdah;

import com.sun.jna.FunctionMapper;
import com.sun.jna.Library;
import com.sun.jna.NativeLibrary;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.util.Locale;
import java.util.Map;

/** Loads the native library that the jar holds. */
final class NativeLoader {
    private static final String OVERRIDE = "howdah.library";

    private NativeLoader() {}

    static NativeLibrary load() {
        String override = System.getProperty(OVERRIDE);
        if (override != null) {
            return open(new File(override));
        }
        String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
        String resource = "native/" + platform + "/" + System.mapLibraryName("howdah");
        try (InputStream library = NativeLoader.class.getResourceAsStream(resource)) {
            if (library == null) {
                throw new UnsatisfiedLinkError("this jar has no library for " + platform
                        + ". Build it there, or set the system property " + OVERRIDE + ".");
            }
            return openCopy(library);
        } catch (IOException fault) {
            throw new UnsatisfiedLinkError("cannot copy the library out of the jar: " + fault
                    + ". Set the system property java.io.tmpdir or " + OVERRIDE + ".");
        }
    }

    private static NativeLibrary openCopy(InputStream library) throws IOException {
        // Only this user can write the file.
        File copy = Files.createTempFile("howdah", System.mapLibraryName("howdah")).toFile();
        try {
            try (OutputStream out = new FileOutputStream(copy)) {
                byte[] chunk = new byte[Task.CHUNK_BYTES];
                for (int length; (length = library.read(chunk)) >= 0; ) {
                    out.write(chunk, 0, length);
                }
            }
            return open(copy);
        } finally {
            Files.delete(copy.toPath());
        }
    }

    private static NativeLibrary open(File file) {
        FunctionMapper names = (library, method) ->
                "howdah_" + method.getName().replaceAll("[A-Z]", "_$0").toLowerCase(Locale.ROOT);
        return NativeLibrary.getInstance(
                file.getAbsolutePath(), Map.of(Library.OPTION_FUNCTION_MAPPER, names));
    }
}

import howdah.Howdah;
import howdah.Input;
import howdah.Pipeline;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;

/** One stream through the Java binding, or the benchmark's requests in one warm JVM. */
public final class Transfer {
    private static final String USAGE = """
            usage: Transfer write FILE URL
                   Transfer read URL
                   Transfer timed
            The last takes a request on each line of standard input, with tabs between its words:
                   run PIPELINE_JSON
                   write FILE URL, or hadoop-write with Hadoop on the class path
                   read URL [FILE], or hadoop-read""";
    private static final int CHUNK_BYTES = 1 << 20;

    private Transfer() {}

    public static void main(String[] args) throws IOException {
        try (Howdah howdah = Howdah.open()) {
            switch (args.length == 0 ? "" : args[0] + "/" + args.length) {
                case "write/3" -> write(howdah, args[1], args[2]);
                case "read/2" -> {
                    try (InputStream source = howdah.read(args[1])) {
                        source.transferTo(new FileOutputStream(FileDescriptor.out));
                    }
                }
                case "timed/1" -> timed(howdah);
                default -> {
                    System.err.println(USAGE);
                    System.exit(2);
                }
            }
        }
    }

    private static void write(Howdah howdah, String file, String url) throws IOException {
        try (InputStream source = new FileInputStream(file)) {
            howdah.write(url, Input.of(source));
        }
    }

    /** Answers each request with its seconds, and its count of bytes or of outputs. */
    private static void timed(Howdah howdah) throws IOException {
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            String[] words = line.split("\t");
            long start = System.nanoTime();
            long count = perform(howdah, words);
            System.out.println((System.nanoTime() - start) / 1e9 + " " + count);
        }
    }

    private static long perform(Howdah howdah, String[] words) throws IOException {
        return switch (words[0]) {
            case "run" -> howdah.job(Pipeline.fromText(words[1])).run().outputs().size();
            case "write" -> {
                write(howdah, words[1], words[2]);
                yield Files.size(Path.of(words[1]));
            }
            case "read" -> copy(howdah.read(words[1]), sink(words));
            case "hadoop-write" -> copy(new FileInputStream(words[1]), Hadoop.create(words[2]));
            case "hadoop-read" -> copy(Hadoop.open(words[1]), sink(words));
            default -> throw new IllegalArgumentException(USAGE);
        };
    }

    private static OutputStream sink(String[] words) throws IOException {
        return words.length > 2 ? new FileOutputStream(words[2]) : OutputStream.nullOutputStream();
    }

    private static long copy(InputStream source, OutputStream target) throws IOException {
        byte[] chunk = new byte[CHUNK_BYTES];
        long total = 0;
        try (source; target) {
            for (int length; (length = source.read(chunk)) >= 0; total += length) {
                target.write(chunk, 0, length);
            }
        }
        return total;
    }

    /** A class of its own, so that only its requests load Hadoop. */
    private static final class Hadoop {
        private static final Configuration CONFIGURATION = new Configuration();

        static OutputStream create(String url) throws IOException {
            var path = new org.apache.hadoop.fs.Path(url);
            return path.getFileSystem(CONFIGURATION).create(path);
        }

        static InputStream open(String url) throws IOException {
            var path = new org.apache.hadoop.fs.Path(url);
            return path.getFileSystem(CONFIGURATION).open(path);
        }
    }
}

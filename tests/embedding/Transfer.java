import howdah.Howdah;
import howdah.Input;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;

/** One stream through the Java binding, alone or beside Hadoop's own client. */
public final class Transfer {
    private static final String USAGE = """
            usage: Transfer write FILE URL
                   Transfer read URL
                   Transfer compare FILE FOLDER_URL ROUNDS    (with Hadoop on the class path)""";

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
                case "compare/4" ->
                        Comparison.run(howdah, args[1], args[2], Integer.parseInt(args[3]));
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

    /** A class of its own, so that only this mode loads Hadoop. */
    private static final class Comparison {
        private static final int CHUNK_BYTES = 1 << 20;

        private interface Action {
            void run() throws IOException;
        }

        /** Prints a line for each of the four rows: its name, and its median in seconds. */
        static void run(Howdah howdah, String file, String folder, int rounds) throws IOException {
            FileSystem hadoop = FileSystem.get(URI.create(folder), new Configuration());
            String ours = folder + "/by-howdah";
            var theirs = new org.apache.hadoop.fs.Path(folder + "/by-hadoop");
            long size = Files.size(Path.of(file));
            OutputStream nowhere = OutputStream.nullOutputStream();
            Map<String, Action> rows = new LinkedHashMap<>();
            rows.put("howdah-write", () -> write(howdah, file, ours));
            rows.put("hadoop-write", () -> {
                try (OutputStream target = hadoop.create(theirs)) {
                    copy(new FileInputStream(file), target, size);
                }
            });
            rows.put("howdah-read", () -> copy(howdah.read(ours), nowhere, size));
            rows.put("hadoop-read", () -> copy(hadoop.open(theirs), nowhere, size));

            Map<String, List<Double>> seconds = new LinkedHashMap<>();
            // Round 0 warms the JVM up, and is not counted.
            for (int round = 0; round <= rounds; round++) {
                for (Map.Entry<String, Action> row : rows.entrySet()) {
                    long start = System.nanoTime();
                    row.getValue().run();
                    double taken = (System.nanoTime() - start) / 1e9;
                    if (round > 0) {
                        seconds.computeIfAbsent(row.getKey(), name -> new ArrayList<>()).add(taken);
                    }
                }
                hadoop.delete(new org.apache.hadoop.fs.Path(ours), false);
                hadoop.delete(theirs, false);
            }
            seconds.forEach((name, times) ->
                    System.out.printf(Locale.ROOT, "%s %.3f%n", name, median(times)));
        }

        private static void copy(InputStream source, OutputStream target, long size)
                throws IOException {
            byte[] chunk = new byte[CHUNK_BYTES];
            long total = 0;
            try (source) {
                for (int length; (length = source.read(chunk)) >= 0; total += length) {
                    target.write(chunk, 0, length);
                }
            }
            if (total != size) {
                throw new IOException("read " + total + " bytes of " + size);
            }
        }

        private static double median(List<Double> times) {
            List<Double> sorted = times.stream().sorted().toList();
            return (sorted.get((sorted.size() - 1) / 2) + sorted.get(sorted.size() / 2)) / 2;
        }
    }
}

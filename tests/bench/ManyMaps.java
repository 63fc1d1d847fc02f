package bench;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.mapreduce.InputSplit;
import org.apache.hadoop.mapreduce.JobContext;
import org.apache.hadoop.tools.mapred.UniformSizeInputFormat;

/** DistCp's default strategy. Without YARN, Hadoop overrides -m with 1; this puts it back. */
public final class ManyMaps extends UniformSizeInputFormat {
    @Override
    public List<InputSplit> getSplits(JobContext job) throws IOException, InterruptedException {
        var conf = job.getConfiguration();
        conf.set(JobContext.NUM_MAPS, conf.get("mapreduce.local.map.tasks.maximum"));
        return super.getSplits(job);
    }
}

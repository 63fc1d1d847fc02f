package howdah;

/**
 * How far a job is. The totals grow while it is still finding its work.
 *
 * @param filesTotal the files that it expects
 * @param bytesTotal their size
 * @param filesDone the files that it has dealt with
 * @param bytesDone the bytes that it has dealt with
 */
public record Progress(long filesTotal, long bytesTotal, long filesDone, long bytesDone) {}

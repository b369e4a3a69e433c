import gpucast.peer.Mark;
import gpucast.peer.NodeState;
import gpucast.peer.Reading;
import gpucast.peer.Run;
import gpucast.v1.Events.Gpu;
import gpucast.v1.Events.GpuSample;
import gpucast.v1.Events.GpuUsage;
import gpucast.v1.Events.JobGpu;
import gpucast.v1.Events.JobSample;
import gpucast.v1.Events.JobUsage;
import gpucast.v1.Events.NodeWindow;
import gpucast.v1.Events.Sample;
import gpucast.v1.RecordOuterClass;
import gpucast.v1.RecordOuterClass.Sender;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.CRC32;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * What operators/usage does with a node's samples, with the task's clock and its check for repeats.
 * It does not validate records, bound its state or name faults, all of which gpucast does.
 */
final class Usage implements Processor<String, RecordOuterClass.Record, String, RecordOuterClass.Record> {
  static final String STORE = "nodes";
  private static final long WINDOW_MS = 300_000;

  private ProcessorContext<String, RecordOuterClass.Record> context;
  private KeyValueStore<String, NodeState> store;

  // The record in hand, and its node's state.
  private Record<String, RecordOuterClass.Record> input;
  private long windowEndMs;
  private List<GpuUsage> window;
  private List<Reading> readings;
  private List<Run> runs;
  private NodeWindow held;

  @Override
  public void init(ProcessorContext<String, RecordOuterClass.Record> context) {
    this.context = context;
    store = context.getStateStore(STORE);
  }

  @Override
  public void process(Record<String, RecordOuterClass.Record> record) {
    input = record;
    RecordOuterClass.Record r = record.value();
    NodeState old = store.get(record.key());
    if (old == null) {
      old = NodeState.getDefaultInstance();
    }
    List<Mark> marks = new ArrayList<>(old.getMarksList());
    if (r.hasSender() && repeats(marks, r.getSender())) {
      return;
    }
    long clockMs = Math.max(old.getClockMs(), r.getCompleteThroughMs());
    windowEndMs = old.getWindowEndMs();
    window = new ArrayList<>(old.getWindowList());
    readings = new ArrayList<>(old.getReadingsList());
    runs = new ArrayList<>(old.getRunsList());
    held = old.hasHeld() ? old.getHeld() : null;

    long endMs = r.hasSample() ? ceil(r.getTimeMs()) : 0;
    if (windowEndMs != 0 && Math.max(clockMs, endMs) > windowEndMs) {
      closeWindow(r.hasSample() ? r.getSample().getNode() : r.getHeartbeat().getNode());
    }
    if (held != null && !mayHold(r)) {
      release();
    }
    if (r.hasSample()) {
      if (windowEndMs == 0) {
        windowEndMs = Math.max(endMs, ceil(clockMs));
      }
      if (endMs == windowEndMs) {
        addGpus(r.getTimeMs(), r.getSample());
      }
      addJobs(r.getTimeMs(), r.getSample());
    }
    NodeState.Builder state = NodeState.newBuilder().setClockMs(clockMs).addAllMarks(marks).setWindowEndMs(windowEndMs)
        .addAllWindow(window).addAllReadings(readings).addAllRuns(runs);
    store.put(record.key(), (held == null ? state : state.setHeld(held)).build());
  }

  /** A closed window waits for its node's turn, so that they do not all come at once. */
  private boolean mayHold(RecordOuterClass.Record r) {
    CRC32 hash = new CRC32();
    hash.update(held.getNodeBytes().asReadOnlyByteBuffer());
    long sinceMs = r.getTimeMs() - held.getFromMs() - WINDOW_MS;
    return r.hasSample() && sinceMs < hash.getValue() % 40_000 && sinceMs + r.getSample().getIntervalMs() <= 50_000;
  }

  private void release() {
    NodeWindow.Builder out = held.toBuilder();
    for (Run run : runs) {
      out.addJobs(run.getUsage());
    }
    emit(RecordOuterClass.Record.newBuilder().setTimeMs(held.getFromMs() + WINDOW_MS).setNodeWindow(out));
    held = null;
  }

  private static long ceil(long ms) {
    return (ms + WINDOW_MS - 1) / WINDOW_MS * WINDOW_MS;
  }

  private static boolean repeats(List<Mark> marks, Sender sender) {
    for (int i = 0; i < marks.size(); i++) {
      Mark mark = marks.get(i);
      if (mark.getSource().equals(sender.getSource()) && mark.getBootId().equals(sender.getBootId())) {
        if (sender.getSequence() <= mark.getSequence()) {
          return true;
        }
        marks.remove(i);
        break;
      }
    }
    marks.add(Mark.newBuilder().setSource(sender.getSource()).setBootId(sender.getBootId()).setSequence(sender.getSequence()).build());
    return false;
  }

  private int readingOf(String uuid) {
    for (int i = 0; i < readings.size(); i++) {
      if (readings.get(i).getGpu().getUuid().equals(uuid)) {
        return i;
      }
    }
    return -1;
  }

  private void addGpus(long timeMs, Sample sample) {
    for (GpuSample g : sample.getGpusList()) {
      int i = readingOf(g.getGpu().getUuid());
      long freshMs = Math.min(sample.getIntervalMs(), timeMs - (i < 0 ? 0 : readings.get(i).getTimeMs()));
      if (freshMs <= 0) {
        continue;
      }
      Reading.Builder reading = Reading.newBuilder().setGpu(g.getGpu()).setTimeMs(timeMs).setIntervalMs(sample.getIntervalMs());
      if (g.hasBusy()) {
        reading.setBusy(g.getBusy());
      }
      if (i < 0) {
        readings.add(reading.build());
      } else {
        readings.set(i, reading.build());
      }
      tally(window, g.getGpu(), g.hasUsedBytes() ? g.getUsedBytes() : -1, g.hasBusy() ? g.getBusy() : -1, freshMs, false);
    }
  }

  private void addJobs(long timeMs, Sample sample) {
    int[] tenants = new int[readings.size()];
    for (JobSample job : sample.getJobsList()) {
      for (JobGpu g : job.getGpusList()) {
        int i = readingOf(g.getUuid());
        if (i >= 0) {
          tenants[i]++;
        }
      }
    }
    long intervalMs = sample.getIntervalMs();
    for (JobSample job : sample.getJobsList()) {
      int at = 0;
      while (at < runs.size() && compare(runs.get(at), job) < 0) {
        at++;
      }
      Run known = at < runs.size() && compare(runs.get(at), job) == 0 ? runs.remove(at) : null;
      if (known != null && timeMs - intervalMs > known.getExpiresMs()) {
        endRun(timeMs, known.getUsage());
        known = null;
      }
      long fromMs = Math.min(timeMs, Math.max(timeMs - intervalMs, job.getStartMs()));
      JobUsage.Builder usage = known != null ? known.getUsage().toBuilder()
          : JobUsage.newBuilder().setJobId(job.getJobId()).setNode(sample.getNode()).setFromMs(fromMs).setToMs(fromMs);
      addJob(usage, job, timeMs, intervalMs, tenants);
      if (job.getEnded()) {
        endRun(timeMs, usage.build());
      } else {
        runs.add(at, Run.newBuilder().setUsage(usage).setStartMs(job.getStartMs()).setExpiresMs(usage.getToMs() + Math.max(60_000, 3 * intervalMs)).build());
      }
    }
  }

  private static int compare(Run run, JobSample job) {
    int byId = run.getUsage().getJobId().compareTo(job.getJobId());
    return byId != 0 ? byId : Long.compare(run.getStartMs(), job.getStartMs());
  }

  private void addJob(JobUsage.Builder usage, JobSample job, long timeMs, long intervalMs, int[] tenants) {
    long freshMs = Math.max(0, Math.min(intervalMs, timeMs - usage.getToMs()));
    usage.setCoveredMs(usage.getCoveredMs() + freshMs).setToMs(Math.max(usage.getToMs(), timeMs));
    if (job.hasMemBytes()) {
      usage.setPeakMemBytes(Math.max(usage.getPeakMemBytes(), job.getMemBytes()));
    }
    List<GpuUsage> gpus = new ArrayList<>(usage.getGpusList());
    for (JobGpu g : job.getGpusList()) {
      int i = readingOf(g.getUuid());
      Reading reading = i < 0 ? null : readings.get(i);
      boolean alone = reading != null && tenants[i] == 1 && timeMs - reading.getTimeMs() <= 2 * reading.getIntervalMs();
      tally(gpus, reading != null ? reading.getGpu() : Gpu.newBuilder().setUuid(g.getUuid()).build(), g.hasVramBytes() ? g.getVramBytes() : -1,
          alone && reading.hasBusy() ? reading.getBusy() : -1, freshMs, g.getPreallocated());
    }
    usage.clearGpus().addAllGpus(gpus);
  }

  /** Adds a reading to its GPU's entry. A size or utilisation below 0 was not measured. */
  private static void tally(List<GpuUsage> list, Gpu gpu, long usedBytes, double busy, long lengthMs, boolean preallocated) {
    int i = 0;
    while (i < list.size() && !list.get(i).getGpu().getUuid().equals(gpu.getUuid())) {
      i++;
    }
    if (i == list.size()) {
      list.add(GpuUsage.getDefaultInstance());
    }
    GpuUsage.Builder entry = list.get(i).toBuilder();
    if (!entry.getGpu().equals(gpu)) {
      entry.mergeGpu(gpu);
    }
    if (usedBytes >= 0) {
      entry.setPeakBytes(Math.max(entry.getPeakBytes(), usedBytes));
    }
    if (busy >= 0) {
      entry.setBusyMs(entry.getBusyMs() + busy * lengthMs).setMeasuredMs(entry.getMeasuredMs() + lengthMs);
    }
    list.set(i, entry.setPreallocated(entry.getPreallocated() || preallocated).build());
  }

  private void closeWindow(String node) {
    if (held != null) {
      release();
    }
    NodeWindow.Builder out = NodeWindow.newBuilder().setNode(node).setFromMs(windowEndMs - WINDOW_MS).addAllGpus(window);
    for (var each = runs.iterator(); each.hasNext(); ) {
      Run run = each.next();
      if (run.getExpiresMs() < windowEndMs) {
        each.remove();
        endRun(windowEndMs, run.getUsage());
      }
    }
    held = out.build();
    windowEndMs = 0;
    window.clear();
  }

  private void endRun(long timeMs, JobUsage usage) {
    emit(RecordOuterClass.Record.newBuilder().setTimeMs(timeMs).setJobUsage(usage.toBuilder().setEnded(true)));
  }

  private void emit(RecordOuterClass.Record.Builder out) {
    String cluster = input.value().getCluster();
    context.forward(input.withKey(cluster).withValue(out.setVersion(1).setCluster(cluster).build()));
  }
}

/**
 * Moves files between Hadoop and cloud stores through sandboxed WebAssembly plugins. Start at
 * {@link howdah.Howdah}.
 *
 * <p>Settings, parameters and headers are JSON as plain Java: {@code Map}, {@code List}, {@code
 * String}, {@code Long}, {@code Double}, {@code Boolean} and null. A {@code Path} among settings or
 * parameters means that local file.
 *
 * <p>Interrupting a thread that waits cancels what it waits for. Once that has cleaned up, the
 * thread gets {@link howdah.HowdahException.Cancelled}, with its interrupt status still set.
 */
package howdah;

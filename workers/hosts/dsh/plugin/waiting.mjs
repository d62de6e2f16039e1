/** Waits for the promise, but no longer than this, nor past the signal. */
export async function within(ms, promise, signal) {
  let stop, timer
  const stopped = new Promise((done) => (timer = setTimeout((stop = done), ms)))
  signal?.addEventListener('abort', stop)
  await Promise.race([promise, stopped])
  signal?.removeEventListener('abort', stop)
  clearTimeout(timer)
}

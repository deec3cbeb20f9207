// SHA-256 (FIPS 180-4) of a file of any size. The browser's own digest() needs the whole file in memory.
const primes = [];
for (let n = 2; primes.length < 64; n++) if (primes.every((p) => n % p)) primes.push(n);
const getFractionBits = (root) => (root % 1) * 2 ** 32;
const K = Int32Array.from(primes, (p) => getFractionBits(Math.cbrt(p)));
const CHUNK_BYTES = 8 << 20;

function compressBlocks(state, view) {
  const w = new Int32Array(64);
  for (let offset = 0; offset + 64 <= view.byteLength; offset += 64) {
    for (let i = 0; i < 16; i++) w[i] = view.getInt32(offset + 4 * i);
    for (let i = 16; i < 64; i++) {
      const x = w[i - 15], y = w[i - 2];
      const s0 = (x >>> 7 | x << 25) ^ (x >>> 18 | x << 14) ^ x >>> 3;
      const s1 = (y >>> 17 | y << 15) ^ (y >>> 19 | y << 13) ^ y >>> 10;
      w[i] = w[i - 16] + s0 + w[i - 7] + s1 | 0;
    }
    let a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], f = state[5], g = state[6], h = state[7];
    for (let i = 0; i < 64; i++) {
      const t1 = h + ((e >>> 6 | e << 26) ^ (e >>> 11 | e << 21) ^ (e >>> 25 | e << 7)) + (e & f ^ ~e & g) + K[i] + w[i] | 0;
      const t2 = ((a >>> 2 | a << 30) ^ (a >>> 13 | a << 19) ^ (a >>> 22 | a << 10)) + (a & b ^ a & c ^ b & c) | 0;
      h = g; g = f; f = e; e = d + t1 | 0; d = c; c = b; b = a; a = t1 + t2 | 0;
    }
    state[0] += a; state[1] += b; state[2] += c; state[3] += d; state[4] += e; state[5] += f; state[6] += g; state[7] += h;
  }
}

export async function computeSha256(file, onProgress = () => {}) {
  const state = Int32Array.from(primes.slice(0, 8), (p) => getFractionBits(Math.sqrt(p)));
  const remainder = file.size % 64;
  for (let offset = 0; offset < file.size; offset += CHUNK_BYTES) {
    compressBlocks(state, new DataView(await file.slice(offset, offset + CHUNK_BYTES).arrayBuffer()));
    onProgress(offset / file.size);
  }
  const tail = new Uint8Array(remainder < 56 ? 64 : 128);
  tail.set(new Uint8Array(await file.slice(file.size - remainder).arrayBuffer()));
  tail[remainder] = 0x80;
  const padded = new DataView(tail.buffer);
  padded.setBigUint64(tail.length - 8, BigInt(file.size) * 8n);
  compressBlocks(state, padded);
  return Array.from(state, (word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
}

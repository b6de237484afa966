// Runs once in each engine, and is all that code gets beyond the language itself.
(write, call, isStopped, maxMemory, maxPrinted) => {
  // The code may replace any global, and an input may have the name of one.
  const { Array, BigInt, Date, Error, Map, Number, Object, Promise, RangeError, Set, String } = globalThis;
  const { Symbol, SyntaxError, TypeError, JSON: { parse, stringify }, Reflect: { apply, construct } } = globalThis;
  const set = (owner, name, value) =>
    Object.defineProperty(owner, name, { value, writable: true, configurable: true });
  const isInexact = (number) => Number.isInteger(number) && !Number.isSafeInteger(number);

  // JSON.stringify would turn NaN into null and a Set into {}, and refuses a BigInt. `other`
  // is given what JSON cannot hold, and `room.items` bounds how much of a collection is written.
  function encode(value, other, room, parents = []) {
    if (value instanceof Date && Number.isNaN(+value)) return other("an invalid date");
    if (typeof value?.toJSON === "function") value = value.toJSON();
    if (typeof value === "bigint") return String(value);
    if (typeof value === "number") {
      if (!Number.isFinite(value)) return other(String(value));
      // By the exponent the host tells a rounded integer from an exact one.
      return isInexact(value) ? value.toExponential() : String(value);
    }
    if (typeof value === "string") return stringify(value.toWellFormed());
    if (value === null || typeof value === "boolean") return String(value);
    if (value === undefined) return other("undefined");
    if (typeof value !== "object") return other(`a ${typeof value}`);
    if (value instanceof Promise) return other("a promise");
    if (value instanceof Error) return other(String(value));
    if (parents.includes(value)) return other("a cycle");
    const path = [...parents, value];
    const inner = (item) => encode(item, other, room, path);
    const each = (items, text) => {
      const texts = [];
      for (const item of items) {
        if (room.items-- <= 0) return [...texts, "..."].join();
        texts.push(text(item));
      }
      return texts.join();
    };
    const entry = ([key, item]) => `${inner(String(key))}:${inner(item)}`;
    if (value instanceof Map) return `{${each(value, entry)}}`;
    return value[Symbol.iterator] ? `[${each(value, inner)}]` : `{${each(Object.entries(value), entry)}}`;
  }
  const refuse = (what) => {
    throw new TypeError(`the arguments hold ${what}, which is not JSON`);
  };
  const show = (value) =>
    (typeof value === "string" ? value : encode(value, String, { items: maxPrinted })).toWellFormed();
  const exactly = (_, value, { source }) =>
    isInexact(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  const decode = (json) => (/\d{16}/.test(json) ? parse(json, exactly) : parse(json));

  const print = (...values) => write(`${values.map(show).join(" ")}\n`);
  const methods = ["log", "info", "warn", "error", "debug", "table"];
  set(globalThis, "console", Object.fromEntries(methods.map((name) => [name, print])));
  set(globalThis, "print", print);

  // These loop inside the engine without allocating or looking for an interrupt, so they are kept
  // to sizes that end soon, and are not begun once the code has been told to stop.
  function guard(prototype, names, isTooLarge) {
    for (const name of names.split(" ")) {
      const native = prototype[name];
      set(prototype, name, function (...args) {
        if (this?.length > 4096 && isStopped()) throw new Error("stopped");
        if (isTooLarge(this, args)) throw new RangeError(`too large for ${name}`);
        return apply(native, this, args);
      });
    }
  }
  const isSparse = (list) => typeof list === "object" && list?.length > maxMemory / 8;
  const scans = "copyWithin fill includes indexOf lastIndexOf reverse sort";
  const moves = "flat flatMap join shift slice splice toLocaleString unshift";
  guard(Array.prototype, `${scans} ${moves}`, isSparse);
  guard(Array.prototype, "concat", (list, others) => isSparse(list) || others.some(isSparse));
  guard(Object.getPrototypeOf(Int8Array.prototype), `${scans} set`, () => false);
  const isQuadratic = (text, [part]) => part?.length * (text.length - part?.length) > 2 ** 32;
  guard(String.prototype, "includes indexOf lastIndexOf replace replaceAll split", isQuadratic);

  // Each piece of code is evaluated inside the scope of the one before, so that it sees its
  // variables and may still declare them again.
  const EVALUATOR = "function () { return eval(arguments[0]) }";
  let evaluate = (0, eval)(`(${EVALUATOR})`);
  set(globalThis, "__keepScope", (inner) => void (evaluate = inner));

  function start(code) {
    const outer = evaluate;
    const keeping = `__keepScope(${EVALUATOR}); ${code}`;
    try {
      return outer(keeping);
    } catch (error) {
      if (evaluate !== outer || !(error instanceof SyntaxError)) throw error;
      // Nothing has run. It may use `await` or `return`, which only a function can.
      return outer(`(async () => { ${keeping}\n})()`);
    }
  }

  function describe(error) {
    if (!(error instanceof Error)) return `it threw ${show(error)}`;
    const line = /<input>:(\d+)/.exec(error.stack)?.[1];
    return show(line ? `${error} (line ${line})` : String(error));
  }

  return {
    // The clock moves by a millisecond each time that it is read, so a loop that waits for it ends.
    makeRepeatable(firstStart) {
      let time = firstStart;
      const now = () => time++;
      function RepeatableDate(...args) {
        if (!new.target) return String(new Date(now()));
        return construct(Date, args.length ? args : [now()], new.target);
      }
      Object.assign(RepeatableDate, { prototype: Date.prototype, now, parse: Date.parse, UTC: Date.UTC });
      set(globalThis, "Date", RepeatableDate);

      // A counter, mixed by the finalizer of MurmurHash3.
      const { imul } = Math;
      let counter = firstStart | 0;
      set(Math, "random", () => {
        let bits = (counter = (counter + 0x9e3779b9) | 0);
        bits = imul(bits ^ (bits >>> 16), 0x85ebca6b);
        bits = imul(bits ^ (bits >>> 13), 0xc2b2ae35);
        return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
      });
    },
    define(variables, functions) {
      for (const [name, value] of Object.entries(decode(variables))) set(globalThis, name, value);
      for (const name of functions) {
        set(globalThis, name, (...args) => {
          const result = decode(call(name, encode(args, refuse, { items: Infinity })));
          return name === "submit" ? undefined : result;
        });
      }
    },
    async run(code) {
      try {
        const value = await start(code);
        if (value !== undefined) print(value);
      } catch (error) {
        return describe(error);
      }
    },
  };
}

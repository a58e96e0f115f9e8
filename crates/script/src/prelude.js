// Runs once in each engine, before the first record. It makes the function that Rust calls for each record, and then
// freezes everything that a script could reach, so that no record can leave a trace for the next.

/** How a payload is read: as it is, as JSON, or as JSON that may have numbers too long for a double. */
const Reading = { PLAIN: 0, JSON: 1, EXACT_JSON: 2 };
/** What an output is. Bytes leave the engine as Base64. */
const Kind = { TEXT: 0, JSON: 1, NUMBER: 2, BYTES: 3 };
const MAX_OUTPUTS = 100_000;

const { parse, stringify } = JSON;
/** @type {(text: string) => object} */
const rawJSON = Reflect.get(JSON, "rawJSON");

/**
 * The fractions in this record that have more digits than a double. A script sees the nearest double, by which they
 * are found here, so that one which is only copied can be written as it came.
 * @type {Map<number, { holder: unknown, name: string, digits: string }[]>}
 */
const longNumbers = new Map();

/**
 * @typedef {object} Settings
 * @property {(payload: unknown, headers: unknown, key: unknown, emit: (value: unknown) => void) => unknown} script
 * @property {Record<string, string>} variables
 * @property {boolean} emits
 * @property {boolean} hasReturn
 * @property {boolean} endsInBranch
 * @property {(digits: string) => boolean} fitsDouble
 */

/** @param {Settings} settings */
export function prepare({ script, variables, emits, hasReturn, endsInBranch, fitsDouble }) {
  /** @type {(this: unknown, name: string, value: unknown, context?: { source?: string }) => unknown} */
  const keepDigits = function (name, value, context) {
    const digits = context?.source;
    if (typeof value !== "number" || digits === undefined) return value;
    if (/^-?\d+$/.test(digits)) return Number.isSafeInteger(value) ? value : BigInt(digits);
    if (!fitsDouble(digits))
      longNumbers
        .set(value, longNumbers.get(value) ?? [])
        .get(value)
        ?.push({ holder: this, name, digits });
    return value;
  };

  /** @type {(input: any, reading: number) => unknown} */
  const read = (input, reading) => {
    try {
      return reading === Reading.PLAIN ? input : reading === Reading.JSON ? parse(input) : parse(input, keepDigits);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw refusal(`the payload is not valid JSON: ${stringify(error.message)}`);
    }
  };

  /**
   * Gives three items for each output: its kind, its payload, and the changes to the headers as JSON.
   * @type {(input: unknown, reading: number, headers: string | undefined, key: unknown) => unknown[]}
   */
  const run = (input, reading, headers, key) => {
    longNumbers.clear();
    /** @type {unknown[]} */
    const outputs = [];
    const changes = headers === undefined ? undefined : Object.create(null);
    /** @param {unknown} value */
    const emit = (value) => {
      if (value === null) return;
      if (outputs.length === 3 * MAX_OUTPUTS) throw new RangeError(`a record becomes at most ${MAX_OUTPUTS} records`);
      write(value, outputs);
      outputs.push(changes && Object.keys(changes).length > 0 ? toJson(changes) : undefined);
    };
    const payload = read(input, reading);
    const value = script(payload, headers && watched(parse(headers, keepDigits), changes), key, emit);

    // Such are the values of `ok && emit(a)` and of `all.map(emit)`.
    if (emits && (!value || (Array.isArray(value) && value.every((item) => item === undefined)))) return outputs;
    if (value === undefined) throw refusal("the script has no value for this record; to drop a record, give null");
    // The value of `if (vip) payload.discount = 10`, or of `payload.tags.push(tag)`, is not what its author meant.
    const isSuspect = endsInBranch ? value !== payload && value !== null : !hasReturn && typeof value === "number";
    if (isSuspect && typeof payload === "object" && stringify(payload) !== stringify(read(input, reading))) {
      throw refusal("the script changes the payload, but has another value; end it with `payload`, or use return");
    }
    emit(value);
    return outputs;
  };

  extendJson(keepDigits);
  for (const name of [
    "performance",
    "queueMicrotask",
    "WeakRef",
    "FinalizationRegistry",
    "Atomics",
    "SharedArrayBuffer",
  ]) {
    Reflect.deleteProperty(globalThis, name);
  }
  for (const [name, value] of Object.entries(variables)) define(globalThis, name, value);
  freezeEverything();
  return run;
}

/** @type {(value: unknown, outputs: unknown[]) => void} */
function write(value, outputs) {
  const type = typeof value;
  if (type === "string" || type === "boolean") outputs.push(Kind.TEXT, `${value}`);
  else if (type === "number" || type === "bigint") outputs.push(Kind.NUMBER, toJson(value));
  else if (value instanceof Uint8Array) outputs.push(Kind.BYTES, /** @type {any} */ (value).toBase64());
  else if (type === "object" && !(value instanceof Promise)) outputs.push(Kind.JSON, toJson(value));
  else throw new TypeError(`${value instanceof Promise ? "a promise" : type} cannot be a payload`);
}

/** @param {unknown} value */
function toJson(value) {
  if (longNumbers.size > 0) return stringify(value, withLongNumbers);
  const json = stringify(value);
  if (json === undefined) throw new TypeError("the value has no JSON");
  // JSON has null for NaN and for a date that is invalid, which would hide the slip that has made them.
  if (json.includes("null")) stringify(value, refuseNonFinite);
  return json;
}

/** @type {(this: any, name: string, value: any) => unknown} */
function withLongNumbers(name, value) {
  const alike = longNumbers.get(value) ?? [];
  const named = alike.filter((one) => one.name === name);
  const unmoved = named.filter((one) => one.holder === this);
  // Under another name, a whole number is more likely to be the script's own than a copy of 1.000000000000000001.
  const meant = [unmoved, named, Number.isInteger(value) ? [] : alike].find((some) => some.length > 0) ?? [];
  const [digits, other] = new Set(meant.map((one) => one.digits));
  return digits !== undefined && other === undefined ? rawJSON(digits) : refuseNonFinite.call(this, name, value);
}

/** @type {(this: any, name: string, value: unknown) => unknown} */
function refuseNonFinite(name, value) {
  const isInvalidDate = value === null && this[name] instanceof Date;
  if (isInvalidDate || (typeof value === "number" && !Number.isFinite(value))) {
    throw new TypeError(`${name === "" ? "the value" : name} is ${this[name]}, which JSON cannot hold`);
  }
  return value;
}

/**
 * Headers whose names match in any letter case, and whose changes are noted.
 * @type {(headers: Record<string, unknown>, changes: Record<string, unknown>) => object}
 */
function watched(headers, changes) {
  /** @param {string | symbol} name */
  const known = (name) => {
    const lower = String(name).toLowerCase();
    return Object.hasOwn(headers, name)
      ? name
      : (Object.keys(headers).find((it) => it.toLowerCase() === lower) ?? name);
  };
  /** @type {(name: string | symbol, value: unknown) => boolean} */
  const change = (name, value) => {
    const own = String(known(name));
    if (own.startsWith("leat_") || own === "spring_json_header_types")
      throw new TypeError(`Leat keeps the header ${own}`);
    changes[own] = value ?? null;
    return changes[own] === null ? Reflect.deleteProperty(headers, own) : Reflect.set(headers, own, value);
  };
  return new Proxy(headers, {
    get: (_, name) => Reflect.get(headers, known(name)),
    has: (_, name) => known(name) in headers,
    set: (_, name, value) => change(name, value),
    deleteProperty: (_, name) => change(name, null),
  });
}

/** @param {(name: string, value: unknown) => unknown} keepDigits */
function extendJson(keepDigits) {
  // A script for Data Flow gets its payload as text, and so begins by parsing it.
  JSON.parse = (/** @type {any} */ text, reviver) =>
    typeof text === "object" && text !== null && !(text instanceof Uint8Array)
      ? text
      : parse(text, reviver ?? keepDigits);
  /** @type {[{ prototype: object }, (value: any) => unknown][]} */
  const spellings = [
    [BigInt, (number) => rawJSON(`${number}`)],
    [Map, (map) => Object.fromEntries(map)],
    [Set, (set) => [...set]],
    [Uint8Array, (bytes) => bytes.toBase64()],
  ];
  for (const [type, spell] of spellings) {
    define(
      type.prototype,
      "toJSON",
      /** @this {unknown} */ function () {
        return spell(this);
      },
    );
  }
}

function freezeEverything() {
  // These two are kept inside the engine, where freezing does not reach.
  Reflect.deleteProperty(Error, "stackTraceLimit");
  Reflect.deleteProperty(Error, "prepareStackTrace");
  for (const type of [Object, Error, TypeError, RangeError, SyntaxError]) allowOwnProperties(type.prototype);

  // No global leads to the prototypes of these.
  const iterator = [][Symbol.iterator]();
  const iterators = [new Map().keys(), new Set().keys(), ""[Symbol.iterator](), "".matchAll(/./g), iterator];
  const { Iterator } = /** @type {any} */ (globalThis);
  const helpers = [
    Iterator.from(iterator).drop(0),
    Iterator.from({ next() {} }),
    Iterator.concat?.(),
    Iterator.zip?.([]),
  ];
  /** @type {Set<unknown>} */
  const found = new Set([globalThis, function* () {}, async () => {}, async function* () {}, ...iterators, ...helpers]);
  for (const value of found) {
    if (Object(value) !== value) continue;
    found.add(Object.getPrototypeOf(Object.freeze(value)));
    for (const name of Reflect.ownKeys(Object(value))) {
      const property = Object.getOwnPropertyDescriptor(value, name);
      found.add(property?.value).add(property?.get).add(property?.set);
    }
  }
}

/**
 * An object cannot be assigned a property that its prototype has frozen, such as an error's `name`, or the count of the
 * word "constructor". A setter lets it.
 * @param {object} prototype
 */
function allowOwnProperties(prototype) {
  for (const [name, { value, writable }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
    if (!writable) continue;
    Object.defineProperty(prototype, name, {
      // It holds the value where freezing finds it.
      get: Object.assign(() => value, { value }),
      set(own) {
        Object.defineProperty(this, name, { value: own, writable: true, enumerable: true, configurable: true });
      },
    });
  }
}

/** @type {(target: object, name: string, value: unknown) => object} */
function define(target, name, value) {
  return Object.defineProperty(target, name, { value });
}

/** @param {string} reason */
function refusal(reason) {
  return define(new Error(reason), "name", "LeatError");
}

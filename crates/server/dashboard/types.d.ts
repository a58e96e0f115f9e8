// What the server answers, and what a page is. Only the type checker reads this.

type Texts = Record<string, string>;
type Child = Node | string | number | false | null | undefined | Child[];

interface Page {
  title?: string;
  /** Called once before the first view, and then every second. */
  poll?(): Promise<void>;
  view(): Child;
}

interface Visit {
  /** Aborted when the page is left. */
  signal: AbortSignal;
  draw(): void;
  /** Whether the server has not answered for a while, so that nothing is known of the present. */
  isStale(): boolean;
}

/** A tab of a stream's page. `choice` is the app or topic that the address names. */
type Tab = (visit: Visit, stream: () => Stream, choice: string | undefined) => { poll?(): void; view(): Child };

/** The answer to a request that is repeated. It never holds that of another request than the latest. */
interface Query<T> {
  answer?: T;
  failure: string;
  /** The version that the answer was asked for. */
  version?: unknown;
  /** Asks if the target or the version is new, or there is no version. */
  poll(target: string, version?: unknown): void;
  /** Drops the answer, so that the next poll asks again. */
  forget(): void;
  /** Whether a request has been waiting for long. */
  isOverdue(): boolean;
}

interface PlannedApp {
  label: string;
  app: string;
  version: string | null;
  count: number;
  /** The labels of the steps that are fused into it. */
  steps?: string[];
  inputs: string[];
  outputs: string[];
  group: string | null;
  hasQueries: boolean;
  options: Texts;
}

interface App extends PlannedApp {
  state: string;
  reason: string | null;
  url: string | null;
  rateIn: number | null;
  rateOut: number | null;
  lag: Record<string, number> | null;
  deadLetters: number | null;
  deadLettersVersion: number | null;
  instances: Instance[];
}

interface Instance {
  index: number;
  /** Only an instance of an observed stream has it, and then none of the next three. */
  host?: string;
  release: number;
  pid: number;
  restarts: number;
  state: string;
  partitions: number | null;
}

interface Topic {
  partitions: number;
  rate: number | null;
  countsOffsets: boolean;
}

interface Recipe {
  definition: string;
  properties: Texts;
  functions: Texts;
}

interface Named {
  name: string;
  /** Something else has deployed it. */
  isObserved?: boolean;
}

interface AllStreams {
  own: Stream[];
  others: Stream[];
  /** These two are of the others. */
  isComplete: boolean;
  failure: string | null;
}

interface Stream extends Named {
  nameOnKafka?: string | null;
  revision: string;
  inEffect: Recipe;
  topics: Record<string, Topic>;
  warnings: string[];
  description: string;
  status: string;
  isBusy: boolean;
  version: number | null;
  latest: Summary | null;
  apps: App[];
}

interface Summary {
  version: number;
  state: string;
  action: string;
  created: number;
  reason: string | null;
}

interface Release extends Summary {
  inEffect: Recipe;
  changes: Change[];
}

interface Change {
  label: string;
  effect: string;
  settings: { name: string; from: string | null; to: string | null }[];
}

interface Outcome {
  name: string;
  isNew: boolean;
  isChanged: boolean;
  version: number | null;
  changes: Change[];
  warnings: string[];
  apps: PlannedApp[];
}

/** A record, a dead letter, or a row of state. Keys, values and headers are the text that they were written as. */
interface Line {
  topic?: string;
  partition?: number;
  offset?: number;
  key?: string | null;
  key_base64?: string;
  value?: string | null;
  value_size?: number;
  value_base64?: string;
  value_format?: string;
  not_decoded?: string;
  timestamp?: number;
  headers?: Texts;
  reason?: string;
  failed_at?: number;
  letter?: string;
  before_reset?: boolean;
  expired?: boolean;
  windowStart?: string;
  windowEnd?: string;
}

/** A record in a topic, and what each reader of the topic has done with it. */
interface TraceNode {
  id: string;
  sources?: string[];
  record: Line;
  written_at?: number;
  steps: TraceStep[];
}

interface TraceStep {
  /** The fused steps that have passed the record on to this one. */
  passed?: string[];
  app: string;
  group: string;
  outcome: string;
  text: string;
  next?: TraceNode[];
  /** These three are of a dead letter. */
  letter?: string;
  failed_at?: number;
  state?: string;
}

interface Settled {
  count: number;
  left: number;
  leftBeforeReset: number;
  leftSuperseded: number;
  advice: string | null;
  adviceOnFix: string | null;
  adviceOnExpired: string | null;
  adviceOnValues: string | null;
}

interface Registration {
  name: string;
  type: string;
  uri: string;
  version: string;
  defaultVersion: boolean;
  builtIn: boolean;
  shortDescription?: string;
  options: AppOption[];
}

interface AppOption {
  name: string;
  type: string;
  description: string;
  defaultValue: string | null;
}

/** What is typed in the editor, and the revision of the stream that it began from. */
interface Draft extends Texts {
  name: string;
  definition: string;
  properties: string;
  samples: string;
  sampleKind: string;
  revision: string;
}

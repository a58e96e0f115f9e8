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
}

/** A tab of a stream's page. `choice` is the app or topic that the address names. */
type Tab = (visit: Visit, stream: () => Stream, choice: string | undefined) => Page;

interface PlannedApp {
  label: string;
  app: string;
  version: string | null;
  count: number;
  inputs: string[];
  outputs: string[];
  group: string | null;
  isStateful: boolean;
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
  instances: { id: string; release: number; pid: number; started: number; restarts: number; state: string }[];
}

interface Recipe {
  definition: string;
  properties: Texts;
  functions: Texts;
}

interface Stream extends Recipe {
  name: string;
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
  definition: string;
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

/** A record, a dead letter, or a row of state. */
interface Line {
  topic?: string;
  partition?: number;
  offset?: number;
  key?: unknown;
  key_base64?: string;
  value?: unknown;
  value_base64?: string;
  timestamp?: number;
  headers?: Record<string, unknown>;
  reason?: string;
  failed_at?: number;
  windowStart?: string;
  windowEnd?: string;
}

interface Registration {
  name: string;
  type: string;
  uri: string;
  version: string;
  defaultVersion: boolean;
  builtIn: boolean;
  shortDescription?: string;
  options: { name: string; type: string; description: string; defaultValue: string | null }[];
}

interface JSON {
  parse(text: string, reviver: (key: string, value: unknown, context?: { source?: string }) => unknown): Line;
  rawJSON?(text: string): unknown;
}

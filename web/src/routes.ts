/** Looks up the types of a route in the OpenAPI document, which `npm run types` converts. */

import type { paths } from "../codegen/openapi";

export type Method = "get" | "post" | "put" | "patch";

/** The parts of a path between its slashes. A parameter such as `{id}` stands for any string. */
type Segments<Path> = Path extends `${infer Head}/${infer Tail}`
  ? [...Segments<Head>, ...Segments<Tail>]
  : [Path extends `{${string}}` ? string : Path];

type WithoutQuery<Path> = Path extends `${infer Head}?${string}` ? Head : Path;

/** The route that serves a path. As in the server, a fixed path wins over one with parameters. */
type RouteOf<Path> = Path extends keyof paths
  ? Path
  : { [R in keyof paths]: Segments<Path> extends Segments<R> ? R : never }[keyof paths];

type Operation<Path extends string, M extends Method> = paths[RouteOf<WithoutQuery<Path>> &
  keyof paths][M];

/** The content of a request or reply. It is `unknown` if the route is missing or has none. */
type Content<Message> = [Message] extends [never]
  ? unknown
  : Message extends { content: infer ByMediaType }
    ? ByMediaType[keyof ByMediaType]
    : unknown;

type Success<O> = O extends { responses: { 200: infer Message } } ? Message : never;
type Sent<O> = O extends { requestBody?: infer Message } ? NonNullable<Message> : never;

/** The reply of a route, given its whole path. */
export type ReplyAt<Path extends string, M extends Method> = Content<Success<Operation<Path, M>>>;

/** The reply of a route, given its path under `/api`. */
export type Reply<Path extends string, M extends Method = "get"> = ReplyAt<`/api${Path}`, M>;

/** One item of a route that replies with a page. */
export type ItemOf<Path extends string> =
  Reply<Path> extends { items: (infer Item)[] } ? Item : unknown;

/** The body of a request, given its path under `/api`. */
export type Body<Path extends string, M extends Method> = Content<
  Sent<Operation<`/api${Path}`, M>>
>;

/** The query parameters of a GET, given its path under `/api`. */
export type Query<Path extends string> =
  Operation<`/api${Path}`, "get"> extends { parameters: { query?: infer Q } } ? Q : never;

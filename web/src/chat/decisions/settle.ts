import { post } from "../../api";
import type { Decision } from "../../types";
import { chatsChanged } from "../finding/lists";

export const settle = (decision: Decision, settlement: object) =>
  post(`/decisions/${decision.id}`, settlement).then(chatsChanged);

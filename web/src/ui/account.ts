import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Account } from "../types";

export const ACCOUNT_CHANGED = "freehold:account";
export const AccountContext = createContext<Account | null>(null);

export const useAccount = () => useContext(AccountContext) as Account;
export const hasInbox = (grants: string[]) =>
  grants.includes("inbox") || grants.includes("schedules");
export const useGrant = (grant: string) => useAccount().grants.includes(grant);

// The type of the files in grafana/dashboards, built from Grafana's own. The suite `prometheus` applies it.

import type { Dashboard, DataQuery, FieldConfig, Panel, RowPanel } from "@grafana/schema";
import type * as Stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as Graph from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

/** As it is written in JSON, where a member of an enum is its value. */
type Json<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;

/** The package has no type for the queries of Prometheus's data source. */
interface Query extends DataQuery {
  expr: string;
  legendFormat: string;
  instant?: boolean;
  range?: boolean;
}

/** Grafana's `Panel` lets any options through, so each kind gets those of its plugin. */
interface PanelOf<Kind extends string, Options, Custom> extends Omit<Panel, "options" | "fieldConfig" | "targets"> {
  type: Kind;
  options: Options;
  targets: Query[];
  fieldConfig: Omit<NonNullable<Panel["fieldConfig"]>, "defaults"> & {
    defaults: Omit<FieldConfig, "custom"> & { custom?: Custom };
  };
}

type AnyPanel = RowPanel | PanelOf<"stat", Stat.Options, never> | PanelOf<"timeseries", Graph.Options, Graph.FieldConfig>;

export type Model = Json<Omit<Dashboard, "panels"> & { panels: AnyPanel[] }>;

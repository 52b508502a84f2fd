//! The text that Prometheus scrapes.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::core::Metric as _;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

pub(super) type Labels<'a> = [(&'static str, &'a str)];

#[derive(Default)]
pub struct Page(BTreeMap<&'static str, (&'static str, MetricType, Vec<Metric>)>);

/// The series of one name.
pub struct Family<'a>(MetricType, &'a mut Vec<Metric>);

impl Page {
    pub fn counter(&mut self, name: &'static str, help: &'static str) -> Family<'_> {
        self.family(name, help, MetricType::COUNTER)
    }

    pub fn gauge(&mut self, name: &'static str, help: &'static str) -> Family<'_> {
        self.family(name, help, MetricType::GAUGE)
    }

    pub(super) fn histogram(
        &mut self,
        (name, help): (&'static str, &'static str),
        labels: &Labels,
        histogram: &prometheus::Histogram,
    ) {
        self.family(name, help, MetricType::HISTOGRAM).push(labels, histogram.metric());
    }

    fn family(&mut self, name: &'static str, help: &'static str, kind: MetricType) -> Family<'_> {
        Family(kind, &mut self.0.entry(name).or_insert((help, kind, Vec::new())).2)
    }

    pub fn into_text(self) -> prometheus::Result<String> {
        let mut text = String::new();
        for (name, (help, kind, series)) in self.0.into_iter().filter(|(_, family)| !family.2.is_empty()) {
            let mut family = MetricFamily::default();
            family.set_name(name.to_owned());
            family.set_help(help.to_owned());
            family.set_field_type(kind);
            family.set_metric(series);
            TextEncoder::new().encode_utf8(&[family], &mut text)?;
        }
        Ok(text)
    }
}

impl Family<'_> {
    pub fn add(&mut self, labels: &Labels, value: impl Into<f64>) {
        let mut metric = Metric::default();
        if self.0 == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value.into());
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value.into());
            metric.set_gauge(gauge);
        }
        self.push(labels, metric);
    }

    fn push(&mut self, labels: &Labels, mut metric: Metric) {
        let pair = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).to_owned());
            pair.set_value((*value).to_owned());
            pair
        };
        metric.set_label(labels.iter().map(pair).collect());
        self.1.push(metric);
    }
}
